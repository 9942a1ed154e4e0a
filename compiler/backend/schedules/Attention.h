#pragma once

#include "compiler/backend/tiling/View.h"

namespace tenon::backend {

/// A `tenon.attention` or a `tenon.partial_attention`, and how its keys are cut into tiles.
struct Attention {
  Attention(Tiling &tiling, Operation *op);

  /// Whether bfloat16 products are those of the model.
  bool suitsTensorCores() const;
  /// The most tiles of keys that a row can have, or a large number if that is not bounded.
  int64_t mostTiles(int64_t tileKeys) const;

  /// The keys of one view that some consecutive rows of a sequence see.
  struct Source {
    View keys, values;
    View::Range range;
    /// Its tiles among those of all the sources.
    Val firstTile, endTile;

    Val keyAt(Val tile, int64_t tileKeys) const {
      return range.first + (tile - firstTile) * tileKeys;
    }
  };
  std::vector<Source> sourcesOf(Task &task, Val firstRow, Val lastRow, int64_t tileKeys) const;

  /// Calls `visit`, under a branch, with the source that has tile `tile`.
  static void withSource(ArrayRef<Source> sources, Val tile,
                         function_ref<void(const Source &)> visit);
  /// The tiles of share `share`.
  View::Range tilesOf(ArrayRef<Source> sources, Val share) const;

  /// For one head of one row, with `peak` the largest z and `total` the sum of e: stores what a
  /// partial attention gives besides its sums if `stores`, and returns the factor for those sums.
  Val finish(Task &task, Val row, Val head, Val share, Val peak, Val total, Val stores,
             Val ownSink = {}) const;
  /// The `ownSink` for that, if it is to be loaded earlier.
  Val sinkOf(Task &task, Val head) const;
  /// Where that head's sums go.
  Val resultAt(Task &task, Val row, Val head, Val share) const;

  Tiling &tiling;
  Operation *op;
  Value query, sink;
  ValueRange keys, values;
  double scale;
  bool partial;
  /// Each of `groups` parts of a cache row serves `heads` heads that are `width` wide.
  int64_t groups, heads, width, shares;
};

void schedulePortable(const Attention &attention);

bool suitsStreaming(const Attention &attention);
/// For a few rows on Hopper: blocks share out the keys, and the last to finish merges their sums.
void scheduleStreaming(const Attention &attention);
/// The shares for a partial attention, if that merge would take longer than a launch does, or 1.
int64_t sharesToMergeApart(const Attention &attention);

bool suitsFlash(const Attention &attention);
/// For many rows on Hopper. See Flash.h.
void scheduleFlash(const Attention &attention);

} // namespace tenon::backend
