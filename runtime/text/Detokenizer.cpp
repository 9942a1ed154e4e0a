#include "runtime/text/Detokenizer.h"

#include "runtime/text/ByteAlphabet.h"
#include "runtime/text/Unicode.h"

#include <charconv>

namespace tenon {
namespace {

/// The byte that a token like `<0x0A>` stands for.
std::optional<char> fallbackByte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>'))
    return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5])
    return std::nullopt;
  return static_cast<char>(byte);
}

} // namespace

std::string tokenBytes(const Tokenizer &tokenizer, int32_t id) {
  std::string_view spelling = tokenizer.spelling(id);
  const TokenDecoding &decoding = tokenizer.decoding();
  if (decoding.byteLevel)
    return text::fromByteAlphabet(spelling).value_or(std::string(spelling));
  if (std::optional<char> byte = decoding.byteFallback ? fallbackByte(spelling) : std::nullopt)
    return {*byte};
  return text::replaceAll(spelling, decoding.space, " ");
}

Detokenizer::Detokenizer(const Tokenizer &tokenizer, DecodeOptions options)
    : tokenizer(tokenizer), keepSpecial(options.keepSpecial),
      stripSpace(tokenizer.decoding().stripsLeadingSpace && !options.continuation) {}

std::string Detokenizer::push(int32_t id) {
  if (!keepSpecial && tokenizer.isSpecial(id))
    return {};
  pending += tokenBytes(tokenizer, id);
  if (stripSpace && !pending.empty()) {
    stripSpace = false;
    if (pending.front() == ' ')
      pending.erase(0, 1);
  }
  return text::takeText(pending);
}

std::string Detokenizer::finish() {
  std::string rest(pending.empty() ? "" : text::kReplacementCharacter);
  pending.clear();
  return rest;
}

std::string detokenize(const Tokenizer &tokenizer, std::span<const int32_t> ids,
                       DecodeOptions options) {
  Detokenizer detokenizer(tokenizer, options);
  std::string text;
  for (int32_t id : ids)
    text += detokenizer.push(id);
  return text + detokenizer.finish();
}

} // namespace tenon
