#pragma once

#include "compiler/backend/Rows.h"

namespace tenon::backend {

/// Finds how finely a row can be shared among blocks that never talk to each other.
///
/// A value's columns are `runs` equal runs, each cut into `segments` equal pieces. Segment `s` is
/// the `s`-th piece of every run. A count of segments is right for a read if each segment of the
/// reader needs only the same segment of what it reads. Any divisor of such a count is right too.
class SegmentAnalysis {
public:
  /// The largest count for the operand `read`, given the runs of its owner's result. The operand
  /// may show the value behind it through reshapes and slices.
  int64_t segmentsOf(OpOperand &read, int64_t runs);

private:
  /// The layers of a model repeat, so most questions have been asked before.
  llvm::StringMap<int64_t> answers;
};

} // namespace tenon::backend
