#include "runtime/text/CompressedVocabulary.h"

#include "runtime/text/Detokenizer.h"
#include "runtime/text/Unicode.h"

#include <unordered_map>

namespace tenon {

using namespace text;

namespace {

/// Without accents and case, and with one space for each run of blanks.
std::string fold(std::string_view text) {
  std::string decomposed = toNormalForm(text, NormalForm::Nfkd);
  std::string folded;
  for (std::string_view rest = decomposed; !rest.empty();) {
    char32_t character = popFront(rest);
    if (std::u32string_view(U" \t\r\n").find(character) != std::u32string_view::npos) {
      if (!folded.ends_with(' '))
        folded += ' ';
    } else if (!isMark(character)) {
      appendUtf8(folded, toLower(character));
    }
  }
  return folded;
}

std::string keyOf(const Tokenizer &tokenizer, int32_t id) {
  std::string text = detokenize(tokenizer, {&id, 1}, {.keepSpecial = true});
  // Fragments of characters all decode alike, so only their spellings tell them apart.
  if (text.find(kReplacementCharacter) != std::string::npos)
    return std::string(tokenizer.spelling(id));
  std::string folded = fold(text);
  if (folded == " ")
    return folded;
  // The model was trained with U+E000 as a stand-in for that lone space, so a real one is a space.
  std::string key = replaceAll(trimBack(trimFront(folded)), "\uE000", " ");
  return key.empty() ? text : key;
}

} // namespace

CompressedVocabulary compressVocabulary(const Tokenizer &tokenizer) {
  CompressedVocabulary result;
  std::unordered_map<std::string, int32_t> numbers;
  for (int32_t id = 0; id < tokenizer.size(); ++id) {
    auto [entry, isNew] = numbers.try_emplace(keyOf(tokenizer, id), result.count);
    result.count += isNew;
    result.ids.push_back(entry->second);
  }
  return result;
}

} // namespace tenon
