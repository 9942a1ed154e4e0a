#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon::text {

/// Writes each byte as the printable character that stands for it in a byte-level vocabulary.
std::string toByteAlphabet(std::string_view bytes);

/// The reverse, if all of `spelling` is in that alphabet.
std::optional<std::string> fromByteAlphabet(std::string_view spelling);

} // namespace tenon::text
