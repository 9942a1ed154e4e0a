#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon::text {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

/// Fails unless `text` is valid UTF-8. The functions below take that for granted.
void checkUtf8(std::string_view text);

/// Removes and returns the start of `bytes` as valid UTF-8, with U+FFFD for each bad sequence. Only
/// a character that further bytes could complete is left.
std::string takeText(std::string &bytes);

/// Removes and returns a character of `text`, which must not be empty.
char32_t popFront(std::string_view &text);
char32_t popBack(std::string_view &text);

void appendUtf8(std::string &text, char32_t character);

/// Unicode's White_Space.
bool isSpace(char32_t character);
/// Python's `isspace`.
bool isPythonSpace(char32_t character);
bool isMark(char32_t character);
/// A letter, mark, digit or connector.
bool isWordCharacter(char32_t character);
char32_t toLower(char32_t character);
std::string toLower(std::string_view text);
std::string toUpperAscii(std::string_view text);

std::string_view trimFront(std::string_view text, bool (*drops)(char32_t) = isSpace);
std::string_view trimBack(std::string_view text, bool (*drops)(char32_t) = isSpace);

/// Like `text.find(part)`, but in linear time whatever the two are.
size_t search(std::string_view text, std::string_view part);
std::string replaceAll(std::string_view text, std::string_view from, std::string_view to);

enum class NormalForm : uint8_t { Nfc, Nfd, Nfkc, Nfkd };
std::string toNormalForm(std::string_view text, NormalForm form);

} // namespace tenon::text
