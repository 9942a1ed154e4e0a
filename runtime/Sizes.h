// Arithmetic on counts and bytes.
#pragma once

#include "runtime/Error.h"

#include <cstdint>
#include <string>

namespace tenon {

constexpr int64_t kMebibyte = int64_t{1} << 20;

constexpr int64_t divideUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
constexpr int64_t roundUp(int64_t value, int64_t unit) { return divideUp(value, unit) * unit; }

/// For sizes that come from files and options. The limit leaves room to add many of them.
inline int64_t checkedProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  if (a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) || product > int64_t{1} << 52)
    fail("a size of {} x {} is out of range", a, b);
  return product;
}

/// For people: "1.5 GiB".
std::string formatBytes(int64_t bytes);

} // namespace tenon
