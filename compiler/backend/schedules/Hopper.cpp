#include "compiler/backend/schedules/Hopper.h"

namespace tenon::backend {

/// Barrier 0 is the team's.
constexpr uint64_t kConsumersBarrier = 1, kRolesBarrier = 2;

Val Panels::descriptor(int64_t row, int64_t column) const {
  Builder &b = start.owner();
  int64_t offset = column / kColumns * panelBytes() + row * kRowBytes + 2 * (column % kColumns);
  // The address is the descriptor's lowest field, in units of 16 bytes.
  return b.make<tile::DescriptorOp>(start, static_cast<uint64_t>(panelBytes())) + offset / 16;
}

Pipeline::Pipeline(Task &task, int64_t stages, int64_t stageBytes, int64_t producers,
                   int64_t consumers)
    : task(task), stages(stages), stageBytes(roundUp(stageBytes, Panels::kAlignment)),
      memory(task.allocate(stages * this->stageBytes, Panels::kAlignment)),
      barriers(task.allocate(16 * stages)) {
  task.when(task.team.id < stages, [&] {
    Val pair = barriers.at(task.team.id, 16);
    task.make<tile::MbarrierInitOp>(pair, static_cast<uint64_t>(producers));
    task.make<tile::MbarrierInitOp>(pair.at(8), static_cast<uint64_t>(consumers));
    task.make<tile::ProxyFenceOp>();
  });
}

void Pipeline::awaitEmpty(Val use) const {
  // A new barrier counts as having just finished the odd phase.
  task.make<tile::MbarrierWaitOp>(fullBarrier(use).at(8), (use / stages + 1) % 2);
}

void Pipeline::awaitFull(Val use) const {
  task.make<tile::MbarrierWaitOp>(fullBarrier(use), use / stages % 2);
  task.make<tile::ProxyFenceOp>();
}

void Pipeline::release(Val use) const { task.make<tile::MbarrierArriveOp>(fullBarrier(use).at(8)); }

void multiply(Task &task, const Var &sums, function_ref<void()> issue,
              function_ref<void()> meanwhile) {
  task.make<tile::WgmmaBeginOp>(sums);
  issue();
  task.make<tile::WgmmaCommitOp>();
  if (meanwhile)
    meanwhile();
  task.make<tile::WgmmaFinishOp>(sums);
}

void splitRoles(Task &task, int64_t consumers, function_ref<void()> consume,
                function_ref<void()> produce) {
  // What each of three warpgroups starts with, and what a consumer and the producer work with.
  constexpr uint64_t kEven = 168, kMany = 208, kFew = 88;
  auto with = [&](uint64_t registers, function_ref<void()> work) {
    if (consumers == kWarpgroup)
      return work();
    task.make<tile::SetRegistersOp>(registers, registers > kEven);
    work();
    // Or the producer might take its registers back before the consumers have had them.
    syncRoles(task);
    task.make<tile::SetRegistersOp>(kEven, kEven > registers);
  };
  task.when(task.team.id < consumers, [&] { with(kMany, consume); }, [&] { with(kFew, produce); });
  task.team.sync();
}

void syncRoles(Task &task) {
  task.make<tile::BarrierOp>(kRolesBarrier, static_cast<uint64_t>(task.team.size));
}

void syncConsumers(Task &task, int64_t threads) {
  task.make<tile::BarrierOp>(kConsumersBarrier, static_cast<uint64_t>(threads));
}

} // namespace tenon::backend
