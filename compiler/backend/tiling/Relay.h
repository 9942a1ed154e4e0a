// How the launches of a short step keep a GPU's memory busy between them.
//
// In a *relay*, a launch has one block for each multiprocessor, and a block takes half of one. So
// each multiprocessor has a block that runs and one of the next launch that gets ready, and a block
// that ends makes room for exactly one more. Blocks of other shapes would land unevenly, and the
// step would wait for the multiprocessor that got the most.
#pragma once

#include "compiler/backend/tiling/Task.h"

namespace tenon::backend {

/// A team, and two warps that feed it.
constexpr int64_t kRelayTeam = 8 * kWarp, kRelayThreads = kRelayTeam + 2 * kWarp;
constexpr int64_t kRelayBlocksPerCore = 2;

int64_t relayScratch(const Target &target);
/// A kernel with twice this much more fits beside any other, but not beside itself. Blocks that
/// have landed unevenly would otherwise hand that on to every later launch.
constexpr int64_t kWedgeBytes = 128;

/// Lets a task of a short step on a GPU run in a relay, if its scratch turns out to fit.
void joinRelay(Task &task);

/// A team and its feeders sync at an mbarrier, which is first in scratch and outlives the tasks.
/// After an earlier task they have passed different numbers of plain barriers, and racecheck could
/// not order them by another.
constexpr int64_t kBlockBarrierBytes = 16;
void openBlockBarrier(Val scratch);
/// Runs `work` with the feeders in the team.
void withFeeders(Task &task, function_ref<void()> work);

/// The right to load weights on this multiprocessor. A block that waits for it loads them while the
/// block before runs its epilogue, and it its own prologue, when memory would otherwise be idle.
/// No result depends on it.
class Baton {
public:
  explicit Baton(Task &task);
  /// Takes it once it is free or `giveUp` holds.
  void take(function_ref<Val()> giveUp) const;
  void pass() const;

private:
  Task &task;
  Val word;
};

/// Waits for the task's inputs, and calls `body` with each number below `rounds`.
///
/// With a `rehearsal` it first calls it with -1, before the wait. The values that this run reads
/// mean nothing, but it brings code and small weights close for the real one.
void runRounds(Task &task, Operand rounds, bool rehearsal, function_ref<void(Val)> body);

/// `address`, or during a rehearsal one where 64 bytes can be thrown away.
Val unlessRehearsing(Task &task, Val address);

/// Calls `finish` in the last of `blocks` blocks to get here, which sees what the others have
/// written. They share the word `counter`, which is 0 before and after. The whole team must call
/// this. In a rehearsal every block is the last, and on a CPU there can be only one.
void lastToArrive(Task &task, Val counter, Val blocks, function_ref<void()> finish);

/// Words for that, which need no launch to clear them.
Val arrivalCounter(Task &task, Val number);
constexpr int64_t kArrivalCounters = abi::kSignalBytes / 4;

} // namespace tenon::backend
