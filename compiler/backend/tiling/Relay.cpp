#include "compiler/backend/tiling/Relay.h"

#include <llvm/Support/SaveAndRestore.h>

namespace tenon::backend {

/// The planes of the signals. The first has a line for each multiprocessor: its baton, and in the
/// second half the place for what rehearsals store.
enum SignalPlane : uint8_t { kLines, kArrivals };
constexpr int64_t kLineBytes = 128, kLineCount = abi::kSignalBytes / kLineBytes;

int64_t relayScratch(const Target &target) {
  constexpr int64_t kReservedForEachBlock = 1024;
  return (target.scratchBytes + kReservedForEachBlock) / kRelayBlocksPerCore -
         kReservedForEachBlock - kWedgeBytes;
}

void joinRelay(Task &task) {
  if (!task.target.gpu || !task.tiling.fewRows())
    return;
  task.relays = true;
  task.residentBlocks = kRelayBlocksPerCore;
  task.scratchRoom = relayScratch(task.target);
}

void openBlockBarrier(Val scratch) {
  Builder &b = scratch.owner();
  b.when(b.make<tile::ThreadOp>(b.ops.getI32Type()) == 0,
         [&] { b.make<tile::MbarrierInitOp>(scratch, static_cast<uint64_t>(kRelayThreads)); });
  b.make<tile::BarrierOp>(uint64_t{1}, static_cast<uint64_t>(kRelayThreads));
}

void withFeeders(Task &task, function_ref<void()> work) {
  llvm::SaveAndRestore size(task.team.size, kRelayThreads);
  llvm::SaveAndRestore barrier(task.team.mbarrier,
                               Val(task, task.function.getArgument(tile::kScratch)));
  work();
}

static Val lineOf(Task &task, Val number) {
  return task.buffer({BufferUse::Signals, {}, kLines}).at(number % kLineCount, kLineBytes);
}

Baton::Baton(Task &task) : task(task), word(lineOf(task, task.make<tile::CoreOp>())) {}

void Baton::take(function_ref<Val()> giveUp) const {
  task.loopWhile(
      [&] {
        Var waits(task.truth(false));
        task.when(task.make<tile::PeekOp>(word) != 0, [&] { waits.set(giveUp() == 0); });
        return waits.get();
      },
      [] {});
  storeWords(task.i32(1), word);
}

void Baton::pass() const { storeWords(task.i32(0), word); }

void runRounds(Task &task, Operand rounds, bool rehearsal, function_ref<void(Val)> body) {
  if (!rehearsal) {
    task.awaitInputs();
    return task.loop(0, rounds, 1, body);
  }
  task.loop(-1, rounds, 1, [&](Val round) {
    task.when(round == 0, [&] { task.awaitInputs(); });
    task.real = round >= 0;
    body(round);
    task.real = {};
  });
}

Val unlessRehearsing(Task &task, Val address) {
  // With a branch around the store, the compiler would move the work into the branch.
  return task.real ? select(task.real, address, lineOf(task, task.block()).at(kLineBytes / 2))
                   : address;
}

Val arrivalCounter(Task &task, Val number) {
  return task.buffer(writing({BufferUse::Signals, {}, kArrivals})).at(number, 4);
}

void lastToArrive(Task &task, Val counter, Val blocks, function_ref<void()> finish) {
  if (!task.target.gpu)
    return finish();
  Val number = task.allocate(4);
  task.team.sync();
  task.team.once([&] {
    Var mine(blocks - 1);
    task.when(task.real ? task.real : task.truth(true),
              [&] { mine.set(task.make<tile::CountOffOp>(counter, blocks - 1)); });
    storeWords(mine.get(), number);
  });
  task.team.sync();
  task.when(uniform(loadWords(number)) == blocks - 1, finish);
}

} // namespace tenon::backend
