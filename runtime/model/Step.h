// A step: one run of a program over a ragged batch.
#pragma once

#include "runtime/artifact/Abi.h"

#include <span>
#include <vector>

namespace tenon {

constexpr abi::Sampling kGreedy = {.temperature = 0, .topP = 1, .topK = 0, .seed = 0};

/// One sequence's rows in a step. There is at least one.
struct StepPart {
  int32_t slot;
  /// The position of the first row.
  int32_t start;
  int32_t rows;
  /// Rows from this position on fill the outputs. It may lie in a later step.
  int32_t firstOutput;
  /// Row demand works back from this position: the first output, or else the last position known.
  int32_t firstWanted;
  abi::Sampling sampling = kGreedy;
  /// These rows of each input port.
  std::vector<const char *> inputs;
  /// Without `inputs`, the one row's token is what the step before sampled in this output row.
  int32_t sampledRow = -1;

  int32_t end() const { return start + rows; }
  int32_t outputRows() const { return std::clamp(end() - firstOutput, 0, rows); }
};

using Step = std::span<const StepPart>;

inline int32_t countRows(Step step) {
  int32_t rows = 0;
  for (const StepPart &part : step)
    rows += part.rows;
  return rows;
}

} // namespace tenon
