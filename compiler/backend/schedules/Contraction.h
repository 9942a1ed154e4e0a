// What the schedules of a contraction have in common: which block has which tile, and the epilogue.
#pragma once

#include "compiler/backend/schedules/PackedWeight.h"
#include "compiler/backend/tiling/RowProgram.h"

namespace tenon::backend {

/// The contractions of a fused op, its *members*, which share their input and their blocks.
struct Contraction {
  Contraction(Tiling &tiling, FusedOp fused);

  /// A name for the kernel.
  std::string describe(StringRef schedule) const;
  int64_t slices() const;
  int64_t count() const { return std::ssize(members); }
  bool hasPrologue() const;
  /// The scratch that the prologue needs for one row, and the epilogue for one `unit` of a row.
  int64_t prologueBytes(Task &task) const;
  int64_t epilogueBytes(Task &task) const;
  bool streams() const;

  Tiling &tiling;
  FusedOp fused;
  SmallVector<ContractOp, 2> members;
  Value input, routes;
  /// The result has `parts` times `width` columns, each a sum of `depth` products.
  int64_t parts, width, depth;
  /// The parts that one tile has: all of them if the epilogue combines them, and otherwise one.
  int64_t spanned;
  /// The epilogue needs tiles that are a multiple of this wide.
  int64_t unit;
  PackedWeight weight;
};

/// The rows and columns that one block computes.
class ContractionTile {
public:
  /// Makes the kernel's task, with tiles of `rows` rows and of `columns` columns of each member.
  /// Routed rows are first sorted by their weights, unless a tile has only one.
  ContractionTile(const Contraction &contraction, StringRef schedule, int64_t threads, int64_t rows,
                  int64_t columns);

  /// Where a tile lies. Sorted rows are those of the `picks` from `first` on, and have no `part`.
  struct Place {
    Val columnTile, first, count, part, slice, picks;
  };
  /// One of several tiles that a block of `task` takes in turn.
  ContractionTile(const Contraction &contraction, Task &task, int64_t rows, int64_t columns,
                  const Place &place);

  /// Waits for the kernel's inputs, unless finding the weights has needed that already.
  void awaitInputs();

  /// The row of the step and the part of the result for row `i` of the tile.
  std::pair<Val, Val> locate(Val i) const;
  /// The slice of the weights for a part of an unsorted row.
  static Val sliceOf(const Contraction &contraction, Task &task, Val row, Val part);
  /// The input's rows are `inputAt(inputRow(i))`.
  Val inputRow(Val i) const;
  Val inputAt(Val inputRow) const;

  /// The records of the block's 16 columns number `tile`, counting through the spanned parts of
  /// each member.
  Val weightsOf(Val tile) const;
  /// The codebook for those columns, if the format has one.
  Val codebookOf(Val tile) const;
  /// Whether those columns exist. If not, `weightsOf` repeats others.
  Val hasWeights(Val tile) const;
  int64_t weightTiles() const {
    return contraction.count() * contraction.spanned * columns / PackedWeight::kRows;
  }

  /// Computes the tile's input, or just copies it, into rows of scratch `stride` bytes apart.
  void runPrologue(Val stage, Type element, int64_t stride);
  /// `sums` gives lanes of row `i` of the tile, by columns that count through the members.
  void runEpilogue(function_ref<Val(Val i, ArrayRef<Index> columns)> sums);

private:
  Val matrixOf(Val tile) const;

  const Contraction &contraction;
  /// For sorted rows: the picks in order, and a table of the tiles.
  std::optional<std::pair<BufferUse, BufferUse>> sorted;

public:
  Task &task;
  int64_t rows, columns;
  /// The rows that the tile really has, which may be none.
  Val count;

private:
  int64_t columnTiles;
  Val columnTile, first, part, slice, picks;
  bool awaited = false;
};

/// Whether the target's tensor cores can give the products of `op`.
bool suitsTensorCores(const Target &target, ContractOp op);

void schedulePortable(const Contraction &contraction);
/// For a few rows on Hopper: each warp streams weights through `mma`.
void scheduleStreaming(const Contraction &contraction);
/// For many rows on Hopper: a producer feeds two warpgroups that run `wgmma`.
void schedulePipelined(const Contraction &contraction);

/// The row tile and the place across of tile `number`, in an order that keeps both operands in L2.
std::pair<Val, Val> inBands(Val number, Val rowTiles, int64_t across);

/// Adds a task that sorts the picks by their routes and cuts them into tiles of one route each.
/// Tiles have `rowsPerTile` rows, or more if `heightOf` says so. Gives the buffers of the picks and
/// of the tiles.
std::pair<BufferUse, BufferUse> scheduleSorting(Tiling &tiling, Value routes, int64_t slices,
                                                int64_t rowsPerTile,
                                                function_ref<Val(Task &)> heightOf = {});

/// An entry of the table of tiles. Only the first has the total, of the tiles that have rows.
enum TileField : uint8_t { kTileSlice, kTileFirst, kTileCount, kTileTotal, kTileFields };

} // namespace tenon::backend
