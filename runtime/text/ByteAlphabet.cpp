#include "runtime/text/ByteAlphabet.h"

#include "runtime/text/Unicode.h"

#include <array>

namespace tenon::text {
namespace {

/// Printable Latin-1 bytes stand for themselves, and the other 68 take U+0100 onward.
constexpr auto kCharacterOf = [] {
  std::array<char32_t, 256> characters{};
  char32_t next = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    characters[byte] = printable ? byte : next++;
  }
  return characters;
}();

constexpr auto kByteOf = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte)
    bytes[kCharacterOf[byte]] = byte;
  return bytes;
}();

} // namespace

std::string toByteAlphabet(std::string_view bytes) {
  std::string spelling;
  for (uint8_t byte : bytes)
    appendUtf8(spelling, kCharacterOf[byte]);
  return spelling;
}

std::optional<std::string> fromByteAlphabet(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    char32_t character = popFront(spelling);
    if (character >= kByteOf.size() || kByteOf[character] < 0)
      return std::nullopt;
    bytes += static_cast<char>(kByteOf[character]);
  }
  return bytes;
}

} // namespace tenon::text
