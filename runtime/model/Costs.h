// The least that launches must move and multiply, from the costs that the compiler recorded.
#pragma once

#include "runtime/model/Launches.h"

namespace tenon {

struct Work {
  /// Of weights and cache rows that are read.
  double storedBytes = 0;
  /// Those, and activations and the cache rows that are written.
  double bytes = 0;
  double flops = 0;
};

Work workOf(const fb::TargetT &target, const PlacedLaunch &launch, Step step);

/// Bytes of weights and caches that a step of few rows reads.
double storedBytes(const fb::TargetT &target, Step step);

/// The same for a decode step, when `batch` sequences have this length.
int64_t decodeBytes(const fb::TargetT &target, int64_t batch, int64_t length);

} // namespace tenon
