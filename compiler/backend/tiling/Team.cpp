#include "compiler/backend/tiling/Team.h"

#include "compiler/backend/tiling/Task.h"

#include <numeric>

namespace tenon::backend {

static Val fromLane(Val value, Val lane) {
  Builder &b = value.owner();
  if (value.type().isF32())
    return fromLane(value.asBits(), lane).asFloat();
  if (value.type().isInteger(32))
    return b.make<tile::ShuffleOp>(value.type(), value, lane);
  auto half = [&](int64_t shift) {
    Val word = b.make<arith::TruncIOp>(b.ops.getI32Type(), value >> shift);
    return b.make<arith::ExtUIOp>(value.type(), fromLane(word, lane)) << shift;
  };
  Val low = half(0);
  return low | half(32);
}

static Val laneOf(Builder &b) { return b.make<tile::ThreadOp>(b.ops.getI32Type()) % kWarp; }

Val reduceAcrossLanes(Val value, int64_t width, Combine combine) {
  for (int64_t distance = width / 2; distance > 0; distance /= 2)
    value = combine(value, fromLane(value, laneOf(value.owner()) ^ distance));
  return value;
}

Team::Team(Task &task, int64_t size)
    : size(size), id(size == 1 ? task.i32(0) : task.make<tile::ThreadOp>(task.ops.getI32Type())),
      task(task) {}

void Team::sync() const {
  if (size > 1)
    task.make<tile::BarrierOp>(uint64_t{0}, static_cast<uint64_t>(size));
}

void Team::each(Operand count, function_ref<void(Val)> body, int64_t unroll) const {
  task.loop(size == 1 ? Operand(0) : Operand(id), count, size, body, unroll);
}

void Team::once(function_ref<void()> body) const { task.when(id == 0, body); }

SmallVector<Val> Team::exchange(Val value) const {
  int64_t bytes = bytesOf(value.type(), 1), warps = size / kWarp;
  Val table = task.allocate(warps * bytes);
  task.when(id % kWarp == kWarp - 1,
            [&] { store(value, table.at(id / kWarp, bytes), value.type()); });
  sync();
  SmallVector<Val> values;
  for (int64_t warp = 0; warp < warps; ++warp)
    values.push_back(load(table.at(warp * bytes), value.type()));
  sync();
  return values;
}

Val Team::reduce(Val value, Combine combine) const {
  if (size == 1)
    return value;
  SmallVector<Val> warps = exchange(reduceAcrossLanes(value, kWarp, combine));
  return std::accumulate(warps.begin() + 1, warps.end(), warps.front(), combine);
}

std::pair<Val, Val> Team::scan(Val value) const {
  if (size == 1)
    return {task.i32(0), value};
  Val lane = id % kWarp, running = value;
  for (int64_t distance = 1; distance < kWarp; distance *= 2)
    running = running + select(lane >= distance, fromLane(running, lane - distance), 0);
  Val before = running - value, total = task.i32(0);
  for (auto [warp, part] : llvm::enumerate(exchange(running))) {
    before = before + select(id / kWarp > warp, part, 0);
    total = total + part;
  }
  return {before, total};
}

Val Team::addTo(Val address, Val value) const {
  if (size > 1)
    return task.make<tile::AtomicAddOp>(value.type(), address, value);
  Val old = loadWords(address);
  storeWords(old + value, address);
  return old;
}

} // namespace tenon::backend
