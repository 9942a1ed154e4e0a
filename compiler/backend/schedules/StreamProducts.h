// The products of one warp's records in one stage of a streaming contraction.
#pragma once

#include "compiler/backend/schedules/Fragments.h"

namespace tenon::backend {

/// An *item* is one record of one of the warp's tiles. Items go through the tiles first.
struct StreamProducts {
  /// With one row, the most items that share the columns of the `mma`'s narrow operand.
  static constexpr int64_t kBatch = 4;

  /// Adds each item's products to its tile's totals, in order.
  void add() const;

  const PackedWeight &weight;
  Val lane;
  int64_t items;
  /// For each tile.
  ArrayRef<Fragments> decoders;
  /// For each tile, and within it for each eight rows.
  ArrayRef<Var> totals;
  /// Whether all tiles have the same input.
  bool sameRows;
  /// 16 bytes of zeros in scratch, for steps of one row.
  Val zeros;
  function_ref<PackedWeight::Record(Operand item)> recordOf;
  /// Where this lane reads the first of an item's inputs, in a group of eight rows.
  function_ref<Val(Operand item, int64_t group)> inputOf;

private:
  int64_t tiles() const { return std::ssize(decoders); }
  Val loadRows(Val start, function_ref<Val(int64_t half)> isWanted = {}) const;
  Val biasOperand() const;
  Val scale(const Fragments::Line &line, int64_t group, Val sums, Val biases, Val term) const;
  void addValues(int64_t first) const;
  void addScaled(int64_t first) const;
  Val gatherGroups(int64_t first, int64_t count) const;
  void addBatch(int64_t first, int64_t count) const;
};

} // namespace tenon::backend
