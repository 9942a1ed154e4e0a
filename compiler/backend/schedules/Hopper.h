// Pieces that the `wgmma` schedules share.
#pragma once

#include "compiler/backend/tiling/Task.h"

namespace tenon::backend {

constexpr int64_t kWarpgroup = 4 * kWarp;

/// A matrix of bfloat16 in scratch, as `wgmma` reads it: *panels* of 64 columns, in which the
/// 16-byte chunks of a row are swizzled by the row's number.
struct Panels {
  static constexpr int64_t kColumns = 64, kRowBytes = 128, kChunks = 8, kAlignment = 1024;

  static int64_t bytes(int64_t rows, int64_t columns) { return 2 * rows * columns; }

  /// Chunk `chunk` of row `row` of the first panel.
  Val chunkAt(Val row, Val chunk) const {
    return start.at(row, kRowBytes).at(chunk ^ row % kChunks, 16);
  }
  int64_t panelBytes() const { return rows * kRowBytes; }

  /// Names the matrix from row `row`, a multiple of 8, and column `column` on.
  Val descriptor(int64_t row, int64_t column) const;

  Val start;
  int64_t rows;
};

/// A ring of stages in scratch that producers fill and consumers drain. Uses of it are
/// numbered from 0.
class Pipeline {
public:
  /// A stage is full after `producers` arrivals. The whole team must call this, and then sync.
  Pipeline(Task &task, int64_t stages, int64_t stageBytes, int64_t producers, int64_t consumers);

  Val stage(Val use) const { return memory.at(use % stages, stageBytes); }
  /// Where producers arrive.
  Val fullBarrier(Val use) const { return barriers.at(use % stages, 16); }

  void awaitEmpty(Val use) const;
  void awaitFull(Val use) const;
  void release(Val use) const;

private:
  Task &task;
  int64_t stages, stageBytes;
  Val memory, barriers;
};

/// Adds the `wgmma` ops that `issue` makes to `sums`, and runs `meanwhile` before waiting for them.
void multiply(Task &task, const Var &sums, function_ref<void()> issue,
              function_ref<void()> meanwhile = {});

/// Runs `consume` on the first `consumers` threads of the block, and `produce` on the warpgroup
/// after them, which lends the others registers for that time. All have ended when this does.
void splitRoles(Task &task, int64_t consumers, function_ref<void()> consume,
                function_ref<void()> produce);

/// Waits for the whole block, from within a role.
void syncRoles(Task &task);

/// Waits for the first `threads` threads of the block, which are its consumers.
void syncConsumers(Task &task, int64_t threads);

} // namespace tenon::backend
