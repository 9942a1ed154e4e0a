#include "runtime/Sizes.h"

namespace tenon {

std::string formatBytes(int64_t bytes) {
  if (bytes < 1024)
    return std::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  const char *prefix = "KMGTPE";
  for (; value >= 1024; ++prefix)
    value /= 1024;
  return std::format("{:.1f} {}iB", value, *prefix);
}

} // namespace tenon
