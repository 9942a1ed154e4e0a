#pragma once

#include "compiler/backend/tiling/Storage.h"

namespace tenon::backend {

/// The order of the values within a record.
enum class WeightOrder : uint8_t {
  /// Column by column, so that one vector holds a column of all the rows.
  Panels,
  /// Thread by thread, as `mma` and `wgmma` both take their left operand from registers. One copy
  /// of the weights then serves decode and prefill.
  Fragments,
};

/// A matrix as a contraction reads it: a *record* for each tile of 16 rows by 64 columns, with all
/// planes of the tile side by side. The records of 16 rows are adjacent, so they can be streamed.
class PackedWeight {
public:
  static constexpr int64_t kRows = 16, kColumns = 64;

  /// The rows of `weight` are `groups` matrices, each of which starts a tile.
  PackedWeight(WeightOp weight, WeightOrder order, int64_t groups, const SymbolTable &symbols);

  /// Identifies the layout among those of one weight, in a `BufferUse`.
  int64_t number() const { return groups * 2 + static_cast<int64_t>(order); }
  static PackedWeight fromNumber(WeightOp weight, int64_t number, const SymbolTable &symbols) {
    return {weight, static_cast<WeightOrder>(number % 2), number / 2, symbols};
  }

  int64_t tileBytes() const { return records * recordBytes; }
  int64_t sliceBytes() const { return groups * tiles * tileBytes(); }

  /// For `Panels`: the bit patterns that a plane has for one column of the 16 rows.
  Val columnBits(size_t plane, Val record, const Index &column) const;

  /// For `Fragments`: this thread's share of a record, as four operands of 16 columns. Values
  /// that bfloat16 cannot hold come as the sum of three such lists.
  using Operands = std::array<Val, 4>;
  SmallVector<Operands, 1> fragments(Val record, const Index &lane) const;
  /// The power of two that sums of those operands must be multiplied by.
  double sumFactor() const;
  int64_t terms() const {
    return storage.element.isBF16() || storage.isPlainBf16() || storage.hasFastPairs() ? 1 : 3;
  }

  /// The kernel that reorders one slice, and its blocks.
  std::pair<Task *, int64_t> schedulePacking(Tiling &tiling) const;

  Storage storage;
  WeightOrder order;
  /// Whether the matrices have an axis of their own.
  bool stacked;
  /// The matrices in one slice, and the extents of each.
  int64_t groups, rows, columns, tiles;
  int64_t records, recordBytes = 0;

private:
  /// One plane within a record. An element covers `rows` by `columns` values of the tile.
  struct Part {
    Type element;
    int64_t rows, columns, offset;

    int64_t count() const { return kRows / rows * (kColumns / columns); }
    bool isFull() const { return rows * columns == 1; }
  };

  bool foldsScales() const;
  Index placeOf(const Part &part, const Index &row, const Index &column) const;
  /// The row and column of the first value that the elements at `places` cover.
  std::pair<Val, Val> valueAt(const Part &part, Val places) const;
  Val fragmentBits(const Part &part, Val record, const Index &lane) const;

  SmallVector<Part> parts;
};

} // namespace tenon::backend
