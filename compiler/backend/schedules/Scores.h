#pragma once

#include "compiler/backend/tiling/View.h"

namespace tenon::backend {

/// Where the scores of a row lie: in the slab, or in the tensor that they were given as. Scores
/// within candidates are kept in the order of the candidates' slots, without gaps.
class ScoreRows {
public:
  ScoreRows(Task &task, Value scores);

  /// How many scores the row has.
  Val count(Val row) const;
  Val address(Val row, bool written = false) const;
  /// Where the best finite score of each `kSummarized` lies, if `summarized`.
  Val summary(Val row, bool written = false) const;
  /// The entry that score `i` is for, or a negative number if its slot is empty.
  Val entryOf(Val row, Val i) const;

  Type element;
  int64_t ratio, maxEntries;
  /// Every row starts on a multiple of this many scores, and can be read up to the next one.
  int64_t alignment = abi::kScoreAlignment;
  Value candidates;
  /// Whether selection is spared reading all the scores.
  bool summarized = false;
  static constexpr int64_t kSummarized = 16;

private:
  /// As `abi::scoreStride`, in units of the alignment.
  Val stride() const;

  Task &task;
  Value tensor;
};

/// The keys that this block scores, of `count`, when `shares` blocks take whole steps, and at least
/// `least` keys each.
View::Range shareOfKeys(Val count, Val share, Val shares, int64_t step, int64_t least);

bool suitsWgmma(const Tiling &tiling, IndexScoresOp op);
/// The keys are the left operand, decoded in registers, and the heads of a few rows the right one.
void scheduleWgmma(Tiling &tiling, IndexScoresOp op);

} // namespace tenon::backend
