#pragma once

#include "compiler/backend/tiling/Builder.h"

namespace tenon::backend {

class Task;

/// Combines a scalar over each aligned group of `width` lanes of a warp.
Val reduceAcrossLanes(Val value, int64_t width, Combine combine);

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

  int64_t size;
  Val id;

private:
  /// Shows each thread the value that the last lane of each warp has.
  SmallVector<Val> exchange(Val value) const;

  Task &task;
};

} // namespace tenon::backend
