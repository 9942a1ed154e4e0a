#include "runtime/text/Unicode.h"

#include "runtime/Error.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <vector>

namespace tenon::text {
namespace {

struct Sequence {
  enum : uint8_t { Character, Unfinished, Bad } kind;
  size_t length;
};

/// The longest start of `bytes` that is, or could become, one character. Else its first byte.
Sequence scan(std::string_view bytes) {
  uint8_t lead = bytes[0];
  if (lead < 0x80)
    return {Sequence::Character, 1};
  if (lead < 0xC2 || lead > 0xF4)
    return {Sequence::Bad, 1};
  size_t length = 2 + (lead >= 0xE0) + (lead >= 0xF0);
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < length; ++i) {
    if (i == bytes.size())
      return {Sequence::Unfinished, i};
    uint8_t byte = bytes[i];
    if (byte < low || byte > high)
      return {Sequence::Bad, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Sequence::Character, length};
}

utf8proc_category_t categoryOf(char32_t character) {
  return utf8proc_category(static_cast<int32_t>(character));
}

int combiningClass(int32_t character) { return utf8proc_get_property(character)->combining_class; }

} // namespace

void checkUtf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    Sequence sequence = scan(text.substr(at));
    if (sequence.kind != Sequence::Character)
      fail("the text is not valid UTF-8: byte 0x{:02x} at offset {} starts no character",
           static_cast<uint8_t>(text[at]), at);
    at += sequence.length;
  }
}

std::string takeText(std::string &bytes) {
  std::string text;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    Sequence sequence = scan(rest);
    if (sequence.kind == Sequence::Unfinished)
      break;
    text +=
        sequence.kind == Sequence::Bad ? kReplacementCharacter : rest.substr(0, sequence.length);
    rest.remove_prefix(sequence.length);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

char32_t popFront(std::string_view &text) {
  int32_t character = 0;
  utf8proc_ssize_t length = utf8proc_iterate(reinterpret_cast<const uint8_t *>(text.data()),
                                             std::ssize(text), &character);
  if (length < 0)
    fail("the text is not valid UTF-8");
  text.remove_prefix(length);
  return character;
}

char32_t popBack(std::string_view &text) {
  size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80)
    --start;
  std::string_view last = text.substr(start);
  text = text.substr(0, start);
  return popFront(last);
}

void appendUtf8(std::string &text, char32_t character) {
  std::array<uint8_t, 4> bytes{};
  utf8proc_ssize_t length = utf8proc_encode_char(static_cast<int32_t>(character), bytes.data());
  text.append(reinterpret_cast<const char *>(bytes.data()), length);
}

bool isSpace(char32_t character) {
  utf8proc_category_t category = categoryOf(character);
  return (character >= '\t' && character <= '\r') || character == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool isPythonSpace(char32_t character) {
  return isSpace(character) || (character >= 0x1C && character <= 0x1F);
}

bool isMark(char32_t character) {
  utf8proc_category_t category = categoryOf(character);
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
}

bool isWordCharacter(char32_t character) {
  utf8proc_category_t category = categoryOf(character);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC;
}

char32_t toLower(char32_t character) { return utf8proc_tolower(static_cast<int32_t>(character)); }

std::string toLower(std::string_view text) {
  std::string lower;
  while (!text.empty())
    appendUtf8(lower, toLower(popFront(text)));
  return lower;
}

std::string toUpperAscii(std::string_view text) {
  std::string upper(text);
  for (char &c : upper)
    c -= c >= 'a' && c <= 'z' ? 'a' - 'A' : 0;
  return upper;
}

std::string_view trimFront(std::string_view text, bool (*drops)(char32_t)) {
  for (std::string_view rest = text; !rest.empty() && drops(popFront(rest));)
    text = rest;
  return text;
}

std::string_view trimBack(std::string_view text, bool (*drops)(char32_t)) {
  for (std::string_view rest = text; !rest.empty() && drops(popBack(rest));)
    text = rest;
  return text;
}

size_t search(std::string_view text, std::string_view part) {
  const void *found = memmem(text.data(), text.size(), part.data(), part.size());
  return found ? static_cast<const char *>(found) - text.data() : std::string_view::npos;
}

std::string replaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at; !from.empty() && (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string toNormalForm(std::string_view text, NormalForm form) {
  bool composes = form == NormalForm::Nfc || form == NormalForm::Nfkc;
  bool compatible = form == NormalForm::Nfkc || form == NormalForm::Nfkd;
  auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE |
                                                (composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                                                (compatible ? UTF8PROC_COMPAT : 0));

  std::vector<int32_t> characters;
  std::array<int32_t, 32> parts{}; // The longest decomposition has 18.
  while (!text.empty()) {
    utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<int32_t>(popFront(text)),
                                                     parts.data(), parts.size(), options, nullptr);
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  // utf8proc_map would do all of this, but takes quadratic time to order a long run of marks.
  for (auto end = characters.begin(); end != characters.end();) {
    auto begin = std::find_if(end, characters.end(), combiningClass);
    end = std::find_if_not(begin, characters.end(), combiningClass);
    std::multimap<int, int32_t> marks;
    for (auto mark = begin; mark != end; ++mark)
      marks.emplace(combiningClass(*mark), *mark);
    for (auto [rank, mark] : marks)
      *begin++ = mark;
  }
  characters.resize(utf8proc_normalize_utf32(characters.data(), std::ssize(characters), options));

  std::string result;
  for (int32_t character : characters)
    appendUtf8(result, character);
  return result;
}

} // namespace tenon::text
