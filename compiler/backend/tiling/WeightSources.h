// Reads weights and constants as they lie in the checkpoint or the model.
#pragma once

#include "compiler/backend/tiling/Storage.h"

namespace tenon::backend {

/// The tensors that one slice of a weight is made from.
class WeightSources {
public:
  /// `addressOf` is asked for those that are read.
  WeightSources(WeightOp weight, const Storage &storage, std::function<Val(size_t)> addressOf);

  /// The bit patterns of all planes, for the values in lanes of rows and columns. Rows count
  /// through all matrices of the slice.
  SmallVector<Val> bitsAt(Val rows, Val columns) const;
  Val codebook() const { return addressOf(weight.getSources().size() - 1); }

private:
  Val read(ReadOp op, Val indices) const;

  mutable WeightOp weight;
  const Storage &storage;
  std::function<Val(size_t)> addressOf;
};

/// The entries of a table of float32 in memory.
Val loadEntries(Val table, Val codes);

/// Lanes of a weight or a constant, by their place in it or in its row `row`.
Val readTable(Task &task, Value table, ArrayRef<Index> columns, Val row = {});

} // namespace tenon::backend
