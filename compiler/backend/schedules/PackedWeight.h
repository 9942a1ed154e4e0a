#pragma once

#include "compiler/backend/tiling/LinearDecode.h"

namespace tenon::backend {

/// The order of the values within a record.
enum class WeightOrder : uint8_t {
  /// Column by column, so that one vector holds a column of all the rows.
  Panels,
  /// For a CPU. As `Panels`, but with a `line` each row has whole words of narrow codes, so that
  /// they are taken apart within a lane.
  Words,
  /// Thread by thread, as `mma` and `wgmma` both take their left operand from registers. One copy
  /// of the weights then serves decode and prefill.
  Fragments,
};

/// A matrix as a contraction reads it: a *record* for each tile of 16 rows by 64 columns, with all
/// planes of the tile side by side. The records of 16 rows are adjacent, so they can be streamed.
///
/// What is the same for a *run* of records follows them once. Any codebook follows its matrix.
class PackedWeight {
public:
  static constexpr int64_t kRows = 16, kColumns = 64;
  /// In `Fragments`, a thread has 32 values of a record, and loads up to 16 bytes at a time.
  static constexpr int64_t kPerThread = 32, kChunkBytes = 16;

  /// The rows of `weight` are `groups` matrices, each of which starts a tile.
  PackedWeight(WeightOp weight, WeightOrder order, int64_t groups, const SymbolTable &symbols);

  /// Identifies the layout among those of one weight, in a `BufferUse`.
  int64_t number() const { return groups * kOrders + static_cast<int64_t>(order); }
  static PackedWeight fromNumber(WeightOp weight, int64_t number, const SymbolTable &symbols) {
    return {weight, static_cast<WeightOrder>(number % kOrders), number / kOrders, symbols};
  }

  /// Of whole runs.
  int64_t bytesOfRecords(int64_t count) const {
    return count * recordBytes + count / run * runBytes;
  }
  int64_t tileBytes() const { return bytesOfRecords(records); }
  int64_t codebookBytes() const { return roundUp(6 * storage.codebookEntries(), kChunkBytes); }
  int64_t matrixBytes() const { return tiles * tileBytes() + codebookBytes(); }
  int64_t sliceBytes() const { return groups * matrixBytes(); }

  struct Record {
    Val own, shared;
  };
  /// Record `number` of those that start at `first`.
  Record recordAt(Val first, Val number) const;
  /// A copy of one record that is followed by what its run shares.
  Record loneRecord(Val start) const { return {start, start.at(recordBytes)}; }
  int64_t loneBytes() const { return recordBytes + runBytes; }
  /// Its entries as float32, and then as bfloat16.
  Val codebookOf(Val matrix) const { return matrix.at(tiles * tileBytes()); }

  /// Some bits of a plane within a record. A plane whose width is no power of two has several.
  struct Part {
    size_t plane;
    int64_t bits, shift;
    /// What an element covers of the tile.
    int64_t rows, columns;
    bool shared = false;
    int64_t offset = 0;

    int64_t count() const { return kRows / rows * (kColumns / columns); }
    bool isFull() const { return rows * columns == 1; }
    /// The values that a thread loads at a time, if the part is full.
    int64_t perChunk() const { return std::min(8 * kChunkBytes / bits, kPerThread); }
    Val in(const Record &record) const { return (shared ? record.shared : record.own).at(offset); }
  };

  /// The bit patterns that a plane has for values in a record, at the places that each part gives.
  Val gatherPlane(size_t plane, const Record &record,
                  function_ref<Columns(const Part &)> placesIn) const;
  /// Not for a full part in `Fragments`, nor for codes in words.
  Index placeOf(const Part &part, const Index &row, const Index &column) const;
  /// Not for `Fragments`: the bit patterns that a plane has for one column of the 16 rows.
  Val columnBits(size_t plane, const Record &record, const Index &column) const;

  /// Where a thread's value `i` lies in the tile: the layout of four `mma` operands in a row.
  template <typename T>
  static std::pair<T, T> fragmentValue(T lane, T i) {
    return {lane / 4 + i / 2 % 2 * 8, i / 8 * 16 + i / 4 % 2 * 8 + lane % 4 * 2 + i % 2};
  }

  /// Whether the first plane is of small floats whose bits are arranged for `movePairs`.
  bool scattersFloats() const;
  /// Whether it is of integers, with every four of a thread's in the four bytes of one word.
  bool spreadsCodes() const;
  /// Whether it is narrower than a byte, and each row has whole words of it.
  bool hasCodesInWords() const;
  bool foldsScales() const;
  /// The power of two that sums of the operands must be multiplied by.
  double sumFactor() const;
  /// Values that bfloat16 cannot hold come as the sum of three operands.
  int64_t terms() const {
    return storage.element.isBF16() || storage.isPlainBf16() || storage.hasFastPairs() ? 1 : 3;
  }

  /// The kernel that reorders one slice, and its blocks. In Packing.cpp.
  std::pair<Task *, int64_t> schedulePacking(Tiling &tiling) const;

  WeightOp weight;
  /// As the records have it.
  Storage storage;
  WeightOrder order;
  /// The matrices in one slice, and the extents of each.
  int64_t groups, rows, columns, tiles;
  int64_t records, recordBytes = 0;
  /// The records of a run, and what they share.
  int64_t run = 1, runBytes = 0;
  SmallVector<Part> parts;
  /// If the codes themselves can be multiplied, and no faster way applies.
  std::optional<LinearDecode> line;

private:
  static constexpr int64_t kOrders = 3;

  void placeParts(int64_t length);
  Val codesInWords(const Record &record, const Index &column) const;
};

/// Scales that are powers of two also make up for the codes' bias, which saves a multiplication for
/// each pair. To leave room for that, operands are 2^48 too small, and the sums are corrected. So
/// scales up to 2^49 are exact, and larger ones give infinities.
constexpr int kScaleHeadroom = 48;

} // namespace tenon::backend
