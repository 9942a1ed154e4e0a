#include "compiler/backend/tiling/Team.h"

#include "compiler/backend/tiling/Task.h"

#include <numeric>

namespace tenon::backend {

Val fromLane(Val value, Val lane) {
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

Val reduceAcrossLanes(Val value, int64_t width, Combine combine, int64_t stride) {
  for (int64_t distance = width / 2; distance >= stride; distance /= 2)
    value = combine(value, fromLane(value, laneOf(value.owner()) ^ distance));
  return value;
}

Val uniform(Val word) { return fromLane(word, word.owner().i32(0)); }

Team::Team(Task &task, int64_t size)
    : size(size), id(size == 1 ? task.i32(0) : task.make<tile::ThreadOp>(task.ops.getI32Type())),
      task(task) {}

void Team::sync() const {
  if (mbarrier)
    task.make<tile::MbarrierSyncOp>(mbarrier);
  else if (size > 1)
    task.make<tile::BarrierOp>(barrier, static_cast<uint64_t>(size));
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

Val Team::transpose(Val word) const {
  int64_t warps = size / kWarp;
  Val table = task.allocate(4 * warps), lane = id % kWarp;
  task.when(lane == kWarp - 1, [&] { storeWords(word, table.at(id / kWarp, 4)); });
  sync();
  Val other = select(lane < warps, loadWords(table.at(lane % warps, 4)), 0);
  sync();
  return other;
}

Val Team::sumInWarp(Val word) const {
  return size == 1 ? word : task.make<tile::WarpSumOp>(word.type(), word);
}

Val Team::largestInWarp(Val word) const {
  return size == 1 ? word : task.make<tile::WarpMaxOp>(word.type(), word);
}

Val Team::largestKeyInWarp(Val key) const {
  auto half = [&](int64_t shift) {
    return task.make<arith::TruncIOp>(task.ops.getI32Type(), key >> shift);
  };
  auto wide = [&](Val word) { return task.make<arith::ExtUIOp>(key.type(), word); };
  Val high = largestInWarp(half(32) ^ INT32_MIN) ^ INT32_MIN;
  return (wide(high) << 32) | wide(largestInWarp(select(half(32) == high, half(0), 0)));
}

Val Team::scanInWarp(Val word) const {
  Val lane = id % kWarp;
  for (int64_t distance = 1; distance < warpSize(); distance *= 2)
    word = word + select(lane >= distance, fromLane(word, lane - distance), 0);
  return word;
}

Val Team::largest(Val word) const {
  return size == 1 ? word : largestInWarp(transpose(largestInWarp(word)));
}

std::pair<Val, Val> Team::scan(Val value) const {
  if (size == 1)
    return {task.i32(0), value};
  Val running = scanInWarp(value), part = transpose(running);
  return {running - value + sumInWarp(select(id % kWarp < id / kWarp, part, 0)), sumInWarp(part)};
}

Val Team::addTo(Val address, Val value) const {
  if (size > 1)
    return task.make<tile::AtomicAddOp>(value.type(), address, value);
  Val old = loadWords(address);
  storeWords(old + value, address);
  return old;
}

} // namespace tenon::backend
