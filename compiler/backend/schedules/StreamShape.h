#pragma once

#include "compiler/backend/schedules/Contraction.h"

namespace tenon::backend {

/// How a streaming contraction is cut up.
///
/// A block takes *rounds*, each a tile with its epilogue. A round goes through its weights in
/// *passes* over the depth, `together` tiles of 16 columns at a time, and a pass in *stages* of
/// `records` records of each. Record j goes to the warps of slice j % `slices`. Those slices alone
/// decide the order of a sum.
struct StreamShape {
  static constexpr int64_t kWarps = 8, kMmaRows = 8;

  /// The best by the cost model. `reserved` bytes of scratch are needed for other things.
  static StreamShape choose(const Contraction &c, Task &task, int64_t reserved);

  /// The records that a warp has of a stage.
  int64_t items() const { return tilesPerWarp * records / slices; }
  int64_t inputStride() const { return 2 * PackedWeight::kColumns * records + 16; }
  /// The padding spreads the rows of a fragment over the banks.
  int64_t sumStride() const { return 4 * (tiles * PackedWeight::kRows + 4); }
  int64_t sumBytes() const { return slices * rows * sumStride(); }

  /// Of a round. The columns are those of each member.
  int64_t rows, columns, tiles;
  /// The rounds whose columns one epilogue needs. If several, the last to end runs it.
  int64_t sharers;
  int64_t slices, tilesPerWarp, together, records;
  /// The scratch that holds the whole input, or 0 if that comes a stage at a time too.
  int64_t wholeInputBytes;
  int64_t weightBytes, stageBytes, stages, stagesInFlight;
  /// The rounds of all blocks, unless that depends on the routes.
  int64_t rounds, blocks;
};

} // namespace tenon::backend
