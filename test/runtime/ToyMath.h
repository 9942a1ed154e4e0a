// The arithmetic that the toy model's kernels and its plain reference share.
#pragma once

#include "runtime/artifact/Abi.h"

namespace tenon::toy {

constexpr int kVocabulary = 64;
constexpr int kPageTokens = 4;
constexpr int kWindow = 4;
constexpr int kRingCapacity = kWindow - 1 + 8;
constexpr int kSlices = 3;
constexpr int kSliceLength = 4;
constexpr int kMostEntries = 1 << 20;

inline float logit(uint32_t state, uint32_t token) {
  return static_cast<float>(abi::fillHash(state, token) >> 16U) / 16384;
}

inline int32_t draw(const float *logits, int32_t position, const abi::Sampling &sampling) {
  auto best = static_cast<uint32_t>(std::max_element(logits, logits + kVocabulary) - logits);
  if (sampling.temperature > 0)
    best += abi::fillHash(sampling.seed, static_cast<uint32_t>(position));
  return static_cast<int32_t>(best % kVocabulary);
}

} // namespace tenon::toy
