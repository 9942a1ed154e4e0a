#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tenon {

uint64_t xxh3(std::string_view bytes, uint64_t seed = 0);

/// `xxh3` of bytes that come in pieces.
class Hasher {
public:
  Hasher();
  void add(std::string_view bytes);
  uint64_t value() const;

private:
  struct State;
  std::shared_ptr<State> state;
};

/// In lowercase hexadecimal.
std::string sha256Hex(std::string_view bytes);

} // namespace tenon
