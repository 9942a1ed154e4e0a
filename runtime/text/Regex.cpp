#include "runtime/text/Regex.h"

#include "runtime/Error.h"
#include "runtime/text/Unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

namespace tenon::text {
namespace {

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char *>(message.data());
}

/// PCRE2's own `\s` also takes U+180E, which has not been white space since Unicode 6.3.
std::string withUnicodeSpaces(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    std::string_view item = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    pattern.remove_prefix(item.size());
  }
  return result;
}

/// What one thread needs in order to match.
struct Scratch {
  // The default limit is reached by one long run of spaces.
  Scratch() { pcre2_set_match_limit(context.get(), UINT32_MAX); }

  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data *)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context *)> context{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

} // namespace

Regex::Regex(std::string_view pattern) {
  std::string source = withUnicodeSpaces(pattern);
  int error = 0;
  size_t offset = 0;
  code = {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error,
                        &offset, nullptr),
          pcre2_code_free};
  if (!code)
    fail("cannot use the pattern '{}': {}", pattern, describe(error));
  // Where executable memory is forbidden this fails, and PCRE2 interprets the pattern.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
}

Regex Regex::literal(std::string_view text) {
  std::string pattern;
  while (!text.empty())
    pattern += std::format("\\x{{{:x}}}", static_cast<uint32_t>(popFront(text)));
  return Regex(pattern);
}

std::optional<std::string_view> Regex::find(std::string_view text, size_t from) const {
  if (from == text.size())
    return std::nullopt;
  thread_local Scratch scratch;
  // Checking the encoding again for every match would take quadratic time.
  int status =
      pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                  PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, scratch.match.get(), scratch.context.get());
  if (status == PCRE2_ERROR_NOMATCH)
    return std::nullopt;
  if (status < 0)
    fail("cannot split the text: {}", describe(status));
  const size_t *bounds = pcre2_get_ovector_pointer(scratch.match.get());
  return text.substr(bounds[0], bounds[1] - bounds[0]);
}

} // namespace tenon::text
