#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace tenon {

/// What to take from a logit to get its token's log-probability.
inline double logSumExp(std::span<const float> logits) {
  float peak = std::ranges::max(logits);
  double total = 0;
  for (float logit : logits)
    total += std::exp(logit - peak);
  return std::log(total) + peak;
}

} // namespace tenon
