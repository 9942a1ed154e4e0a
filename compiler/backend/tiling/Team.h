#pragma once

#include "compiler/backend/tiling/Builder.h"

namespace tenon::backend {

class Task;

/// Combines a scalar over each aligned group of `width` lanes of a warp, taking those that
/// are a multiple of `stride` apart.
Val reduceAcrossLanes(Val value, int64_t width, Combine combine, int64_t stride = 1);

/// The scalar that another lane of the warp passes.
Val fromLane(Val value, Val lane);

/// For a word that all lanes of a warp have alike. It shows ptxas that they do, so that it keeps
/// what follows from it in uniform registers.
Val uniform(Val word);

/// All the threads of a block. On a CPU that is one, so a schedule written for a team serves every
/// target.
class Team {
public:
  Team(Task &task, int64_t size);

  void sync() const;
  /// Deals the numbers below `count` out to the threads.
  void each(Operand count, function_ref<void(Val)> body, int64_t unroll = 1) const;
  void once(function_ref<void()> body) const;

  /// Gives every thread the combination of all their values, taken in a fixed order.
  Val reduce(Val value, Combine combine) const;
  /// The sum of the values of the threads before this one, and the sum of all.
  std::pair<Val, Val> scan(Val value) const;
  /// Adds to a word of scratch that other threads add to as well, and gives its old value.
  Val addTo(Val address, Val value) const;
  /// Gives every thread the largest of their words, taken without a sign.
  Val largest(Val word) const;

  /// The threads of a warp, which can combine words without a barrier.
  int64_t warpSize() const { return std::min(size, kWarp); }
  Val sumInWarp(Val word) const;
  Val largestInWarp(Val word) const;
  /// The same for `i64` with a sign.
  Val largestKeyInWarp(Val key) const;
  /// The sum of the words of the lanes up to and including this one.
  Val scanInWarp(Val word) const;

  int64_t size;
  Val id;
  /// Where it syncs. Only a team that is part of a block has another than the first.
  uint64_t barrier = 0;
  /// If set, it syncs there instead.
  Val mbarrier;

private:
  /// Shows each thread the value that the last lane of each warp has.
  SmallVector<Val> exchange(Val value) const;
  /// The same, but lane `i` sees only the word of warp `i`, or 0 if there is no such warp.
  Val transpose(Val word) const;

  Task &task;
};

} // namespace tenon::backend
