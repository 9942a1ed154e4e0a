#include "compiler/backend/schedules/Roles.h"

namespace tenon::backend {

/// One thread of each warpgroup has this many registers between them.
constexpr int64_t kRegisters = 512, kMostRegisters = 240, kRegisterStep = 8;

void runRoles(Task &task, ArrayRef<Role> roles) {
  Team &team = task.team;
  const Team block = team;
  int64_t warpgroups = block.size / kWarpgroup;
  int64_t even = kRegisters / warpgroups / kRegisterStep * kRegisterStep, left = even * warpgroups;
  for (const Role &role : roles)
    left -= role.warpgroups * role.registers;
  Val group = uniform(block.id / kWarpgroup);

  std::function<void(size_t, int64_t)> dispatch = [&](size_t number, int64_t first) {
    const Role &role = roles[number];
    auto work = [&] {
      int64_t rest = left / role.warpgroups / kRegisterStep * kRegisterStep;
      int64_t registers = role.registers ? role.registers : std::min(rest, kMostRegisters);
      if (even <= kMostRegisters)
        task.make<tile::SetRegistersOp>(static_cast<uint64_t>(registers), registers > even);
      team.size = role.warpgroups * kWarpgroup;
      team.id = block.id % kWarpgroup;
      if (role.warpgroups > 1)
        team.id = team.id + (group - first) * kWarpgroup;
      team.barrier = number + 1;
      role.work();
    };
    if (number + 1 == roles.size())
      return work();
    task.when(group < first + role.warpgroups, work,
              [&] { dispatch(number + 1, first + role.warpgroups); });
  };
  dispatch(0, 0);
  team.size = block.size, team.id = block.id, team.barrier = block.barrier;
}

Handoff::Handoff(Task &task, Operand stages, int64_t fillers, int64_t drainers)
    : task(task), stages(stages),
      barriers(task.allocate(16 * (stages.value ? kMostStages : stages.integer))),
      next(task.i32(0)), phase(task.i32(0)) {
  task.when(task.team.id < stages, [&] {
    Val pair = fullBarrier(task.team.id);
    task.make<tile::MbarrierInitOp>(pair, static_cast<uint64_t>(fillers));
    task.make<tile::MbarrierInitOp>(pair.at(8), static_cast<uint64_t>(drainers));
    task.make<tile::ProxyFenceOp>();
  });
}

Val Handoff::advance(int64_t offset, int64_t flip) const {
  bool single = !stages.value && stages.integer == 1;
  Val stage = single ? task.i32(0) : next.get(), parity = phase.get(), wraps = stage + 1 == stages;
  task.make<tile::MbarrierWaitOp>(fullBarrier(stage).at(offset), parity ^ flip);
  next.set(select(wraps, 0, stage + 1));
  phase.set(select(wraps, parity ^ 1, parity));
  return stage;
}

// A new barrier counts as having just finished the odd phase.
Val Handoff::awaitEmpty() const { return advance(8, 1); }

Val Handoff::awaitFull() const { return advance(0, 0); }

void Handoff::publish(Val stage) const { task.make<tile::MbarrierArriveOp>(fullBarrier(stage)); }

void Handoff::publishCopies(Val stage) const { task.make<tile::CopyArriveOp>(fullBarrier(stage)); }

void Handoff::release(Val stage) const {
  task.make<tile::MbarrierArriveOp>(fullBarrier(stage).at(8));
}

} // namespace tenon::backend
