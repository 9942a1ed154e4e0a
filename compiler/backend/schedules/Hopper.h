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

/// Adds the `wgmma` ops that `issue` makes to `sums`, and runs `meanwhile` before waiting for them.
void multiply(Task &task, const Var &sums, function_ref<void()> issue,
              function_ref<void()> meanwhile = {});

} // namespace tenon::backend
