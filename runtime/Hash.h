#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon {

uint64_t xxh3(std::string_view bytes, uint64_t seed = 0);

/// In lowercase hexadecimal.
std::string sha256Hex(std::string_view bytes);

} // namespace tenon
