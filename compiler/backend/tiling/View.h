#pragma once

#include "compiler/backend/tiling/Storage.h"

namespace tenon::backend {

/// Finds, reads and writes the rows of a cache, for any kind of view.
///
/// A row of the step sees the *keys* in [first, end): positions of a ring, entries of an
/// append-only cache, or slots of a selection. A key is stored in a *place*, which is a row of the
/// cache's planes, or, if negative, the complement of a staged row.
class View {
public:
  View(Task &task, Value view);

  struct Range {
    Val first, end;
  };
  struct Found {
    /// Safe to read even if the key is not valid.
    Val place;
    Val valid;
  };

  Range keysOf(Val row) const;
  /// Looks up a key for `row`, which may be any row of the key's sequence in this step.
  Found find(Val row, Val key, const Range &range) const;

  /// As `find`, and whether an earlier step wrote the key, so that no launch of this one does.
  std::pair<Found, Val> findWithAge(Val row, Val key, const Range &range) const;

  /// Where `row` itself is committed, if it is.
  Found destination(Val row) const;
  /// The place of `position` in the ring itself.
  Val ringPlace(Val row, Val position) const;

  Val address(Val place, size_t plane, bool written = false) const;
  Val read(Val place, ArrayRef<Index> columns) const;

  /// Eight adjacent values as they were loaded. Loading several before decoding any hides the wait.
  using Raw = SmallVector<Val, 2>;
  Raw loadEight(Val place, const Index &first) const;
  /// Those values as four words of two bfloat16.
  Val decodeEight(const Raw &raw) const;

  bool isSelected() const { return static_cast<bool>(selection); }

private:
  Val pagedPlace(Val row, Val entry) const;

  Task &task;
  Value view, selection;

public:
  CacheOp cache;
  Storage storage;
  int64_t width, ratio, window;
  bool staged, scratch;
};

/// Whether every `count` keys of `view` from a multiple of `count` on have consecutive places.
bool keepsTogether(Value view, int64_t count, const SymbolTable &symbols);

/// The entries of a row space that `row` sees.
Val visibleEntries(Task &task, Val row, int64_t ratio);

/// Cuts the rows [first, end) into runs of one sequence each.
void forEachRun(Task &task, Val first, Val end, function_ref<void(Val first, Val end)> visit);

} // namespace tenon::backend
