// Warp specialization: the warpgroups of a block do different jobs, and hand scratch to each other.
#pragma once

#include "compiler/backend/schedules/Hopper.h"

namespace tenon::backend {

/// ptxas holds each instruction to an even share of the registers, whatever its role has. With four
/// warpgroups, that allows a `wgmma` of this many columns.
constexpr int64_t kWidestWgmma = 128;

struct Role {
  int64_t warpgroups;
  /// For each of its threads, or 0 for all that the other roles leave.
  int64_t registers;
  function_ref<void()> work;
};

/// Gives each role the next warpgroups of the block for the rest of the task. Within a role, the
/// task's team is the role's threads.
void runRoles(Task &task, ArrayRef<Role> roles);

/// The barriers of a ring of *stages*, which one role fills and others drain, all in order. Each
/// thread keeps its own place in the ring.
class Handoff {
public:
  static constexpr int64_t kMostStages = 16;

  /// A stage is full after `fillers` arrivals. The whole block must call this, and then sync.
  Handoff(Task &task, Operand stages, int64_t fillers, int64_t drainers);

  /// Wait for the next stage, and give its number.
  Val awaitEmpty() const;
  Val awaitFull() const;

  Val fullBarrier(Val stage) const { return barriers.at(stage, 16); }
  void publish(Val stage) const;
  /// Publishes once the thread's `tile.copy` ops have landed.
  void publishCopies(Val stage) const;
  void release(Val stage) const;

private:
  Val advance(int64_t offset, int64_t flip) const;

  Task &task;
  Operand stages;
  Val barriers;
  Var next, phase;
};

} // namespace tenon::backend
