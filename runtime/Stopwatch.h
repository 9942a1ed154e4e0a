#pragma once

#include <chrono>
#include <utility>

namespace tenon {

class Stopwatch {
public:
  /// Seconds since the last lap, or since it was made.
  double lap() {
    auto before = std::exchange(start, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(start - before).count();
  }

private:
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

} // namespace tenon
