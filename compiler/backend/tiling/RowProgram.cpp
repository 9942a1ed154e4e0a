// The phases of a row program, and how a team shares each.
#include "compiler/backend/tiling/RowProgram.h"

#include "compiler/backend/tiling/Relay.h"
#include "compiler/backend/tiling/View.h"

#include <numeric>

namespace tenon::backend {

/// Loads that a GPU thread starts before it stores anything, in vectors.
constexpr int64_t kLoadsInFlight = 4;

void RowProgram::demand(Value value, Sink sink) {
  phases[withoutReshapes(value)].sinks.push_back(std::move(sink));
}

void RowProgram::demandEffects() {
  auto storeInto = [&](Value value, std::function<View::Found(Val)> locate) {
    demand(value, [=, this](const Slot &slot, const Index &column, Val lanes) {
      auto [address, valid] = locate(slot.row);
      Type element = elementOf(value);
      task.when(valid, [&] {
        store(lanes, unlessRehearsing(task, addressOf(address, element, column)), element);
      });
    });
  };
  for (Operation &op : fused.getBody().front()) {
    if (auto commit = dyn_cast<CommitOp>(op)) {
      for (size_t plane = 0; plane < commit.getRows().size(); ++plane)
        storeInto(commit.getRows()[plane], [this, plane, view = commit.getView()](Val row) {
          View cache(task, view);
          auto [place, valid] = cache.destination(row);
          return View::Found{cache.address(place, plane, true), valid};
        });
    } else if (auto output = dyn_cast<OutputOp>(op)) {
      storeInto(output.getRows(), [this, &op](Val row) {
        Val number = task.fact(row, &abi::Row::output);
        Val rows = task.buffer(writing({BufferUse::Output, &op}));
        return View::Found{rows.at(number, rowBytes(op.getOperand(0))), number >= 0};
      });
    } else if (isa<YieldOp>(op)) {
      for (Value value : op.getOperands())
        if (isActivation(value.getType()))
          storeInto(value, [this, value](Val row) {
            return View::Found{task.rowOf(value, row, true), task.truth(true)};
          });
    }
  }
}

bool RowProgram::isInside(Value value) {
  return value.getParentRegion() == &fused.getBody() && !sources.contains(value);
}

/// The barriers that must pass before `value` can be computed.
int64_t RowProgram::depthOf(Value value) {
  if (!isInside(value))
    return 0;
  if (auto known = depths.find(value); known != depths.end())
    return known->second;
  int64_t depth = 0;
  for (Value input : inputsOf(value.getDefiningOp())) {
    depth = std::max(depth, depthOf(input));
    if (auto *phase = phases.find(input); phase != phases.end() && phase->second.staged)
      depth = std::max(depth, phase->second.depth + 1);
  }
  if (needsScratch(value) || (phases.contains(value) && countReads(value) > 0))
    phases[value].staged = true;
  if (phases.contains(value))
    phases[value].depth = depth;
  return depths[value] = depth;
}

void RowProgram::plan() {
  if (std::exchange(planned, true))
    return;
  for (Value value : llvm::to_vector(phases.keys()))
    depthOf(value);
}

int64_t RowProgram::barriers() {
  plan();
  int64_t deepest = 0;
  for (auto &[value, phase] : phases)
    deepest = std::max(deepest, phase.depth);
  return deepest;
}

static int64_t stagedBytes(Value value, int64_t segments) {
  // Fields narrower than a byte are staged wide, since neighbours could race on theirs.
  return widthOf(value) / segments * std::max<int64_t>(bitsOf(elementOf(value)) / 8, 1);
}

static Type stagedType(Value value) {
  Type element = elementOf(value);
  if (bitsOf(element) >= 8)
    return element;
  if (isa<FloatType>(element))
    return Float8E4M3FNType::get(value.getContext());
  return IntegerType::get(value.getContext(), 8);
}

int64_t RowProgram::slotBytes(int64_t segments) {
  plan();
  int64_t bytes = 0;
  for (auto &[value, phase] : phases)
    bytes += phase.staged ? stagedBytes(value, segments) : 0;
  return bytes;
}

Index RowProgram::toColumn(Value value, const Slot &slot, const Index &local) {
  int64_t run = widthOf(value) / runsOf(value), piece = run / segments;
  return local / piece * run + slot.segment * piece + local % piece;
}

Val RowProgram::stagedRow(Value value, const Slot &slot) {
  return phases[value].scratch.at(slot.resident, stagedBytes(value, segments));
}

Val RowProgram::evaluate(Value value, const Slot &slot, ArrayRef<Index> columns) {
  auto *phase = phases.find(value);
  bool staged = phase != phases.end() && phase->second.staged;
  if (!staged && !sources.contains(value))
    return produce(value, slot, columns);
  int64_t run = widthOf(value) / runsOf(value), piece = run / segments;
  Columns local = mapColumns(
      columns, [&](const Index &column) { return column / run * piece + column % piece; });
  if (!staged)
    return sources[value](slot, local);
  return gather(stagedRow(value, slot), stagedType(value), local, widthOf(value) / segments);
}

void RowProgram::deliver(Value value, const Phase &phase, const Slot &slot, const Index &local,
                         Val lanes, Val wanted) {
  task.when(wanted, [&] {
    if (phase.staged)
      store(lanes, addressOf(stagedRow(value, slot), stagedType(value), local), stagedType(value));
    for (const Sink &sink : phase.sinks)
      task.when(slot.valid, [&] { sink(slot, toColumn(value, slot, local), lanes); });
  });
}

void RowProgram::runElementwise(Value value, const Phase &phase, const Batch &batch) {
  const Team &team = task.team;
  int64_t perSlot = widthOf(value) / segments;
  int64_t lanes = std::gcd(perSlot / runsOf(value), task.target.lanes);
  // Little work is done sooner by more threads.
  while (lanes > 2 && batch.most * perSlot / lanes * 2 <= team.size)
    lanes /= 2;
  // One lane of a body with a loop, or with dozens of operands, fills a GPU thread's registers.
  constexpr size_t kManyOperands = 24;
  Operation *op = task.target.gpu && isInside(value) ? value.getDefiningOp() : nullptr;
  bool heavy = op && (loopTurns(op) > 0 || inputsOf(op).size() > kManyOperands);
  lanes = heavy && bitsOf(elementOf(value)) >= 8 ? 1 : lanes;
  int64_t items = perSlot / lanes;
  int64_t ahead = task.target.gpu && !heavy
                      ? std::min(kLoadsInFlight, ceilDiv(batch.most * items, team.size))
                      : 1;

  Val total = batch.count * items;
  // Without a loop, the loads can be started early.
  bool once = task.relays && batch.most * items <= team.size * ahead;
  auto turn = [&](Val first) {
    std::vector<std::tuple<Slot, Index, Val>> computed;
    for (int64_t i = 0; i < ahead; ++i) {
      Val item = i == 0 && !once ? first : min(first + i * team.size, total - 1);
      Slot slot = batch.slot(batch.most == 1 ? task.i32(0) : item / items);
      Index local = Index(batch.most == 1 ? item : item % items, items) * lanes;
      Columns columns = adjacent(toColumn(value, slot, local), lanes);
      computed.emplace_back(slot, local,
                            phase.staged ? produce(value, slot, columns)
                                         : evaluate(value, slot, columns));
    }
    for (auto [i, entry] : llvm::enumerate(computed))
      deliver(value, phase, std::get<0>(entry), std::get<1>(entry), std::get<2>(entry),
              i == 0 && !once ? task.truth(true) : first + i * team.size < total);
  };
  if (once)
    turn(team.id);
  else
    task.loop(team.id, total, team.size * ahead, turn);
}

void RowProgram::runReduction(Value value, const Phase &phase, const Batch &batch) {
  const Team &team = task.team;
  auto op = value.getDefiningOp<linalg::GenericOp>();
  Operation *combiner = combinerOf(op);
  auto combine = [&](Val a, Val b) { return applyToLanes(task, combiner, {a, b}, a.lanes()); };
  int64_t length = reducedLength(op), perSlot = widthOf(value) / segments;
  int64_t lanes = std::gcd(length, task.target.lanes), chunks = length / lanes;

  // In a step of few rows the order of the sum depends on its length alone.
  constexpr int64_t kLongest = 4 * kWarp;
  bool wholeTeam =
      chunks > kLongest && (task.tiling.fewRows() || batch.most * perSlot * kWarp < team.size);
  int64_t sharers = wholeTeam
                        ? team.size
                        : std::min({team.size, kWarp, int64_t(llvm::bit_floor<uint64_t>(chunks))});

  Val total = batch.count * perSlot, rank = team.id % sharers;
  auto turn = [&](Val first) {
    Val number = sharers == team.size ? first : first + team.id / sharers;
    Val item = min(number, total - 1);
    Slot slot = batch.slot(batch.most == 1 ? task.i32(0) : item / perSlot);
    Index local(item % perSlot, perSlot);
    Columns columns(lanes, toColumn(value, slot, local));

    auto neutral =
        arith::ConstantOp::create(task.ops, task.loc, *arith::getNeutralElement(combiner));
    Var running(applyToLanes(task, neutral, {}, lanes));
    auto step = [&](Val start) {
      Val chunk = start + rank, within = chunks % sharers ? chunk < chunks : task.truth(true);
      Index along = Index(select(within, chunk, 0), chunks) * lanes;
      Val before = running.get();
      running.set(
          select(within, evaluateBody(op, slot, columns, adjacent(along, lanes), before), before));
    };
    if (task.relays && chunks <= kLoadsInFlight * sharers)
      for (int64_t start = 0; start < chunks; start += sharers)
        step(task.i32(start));
    else
      task.loop(0, chunks, sharers, step, 2 * kLoadsInFlight);

    Val part = fold(running.get(), combine);
    bool ranks = isa<arith::MaxSIOp>(combiner) && part.type().isInteger(64) && sharers == kWarp;
    Val result = wholeTeam ? team.reduce(part, combine)
                 : ranks   ? team.largestKeyInWarp(part)
                           : reduceAcrossLanes(part, sharers, combine);
    deliver(value, phase, slot, local, combine(result, startOf(op, 1)),
            (rank == 0) & (number < total));
  };
  bool once = task.relays && batch.most * perSlot * sharers <= team.size;
  task.loop(0, once ? Operand(1) : Operand(total), team.size / sharers, turn);
}

void RowProgram::run(int64_t segmentCount, int64_t maxSlots, Operand count,
                     function_ref<void(Slot &)> locate) {
  segments = segmentCount;
  int64_t bytes = slotBytes(segments);
  int64_t room = task.scratchRoom - task.scratchTop - kMarginBytes -
                 (task.target.gpu ? 0 : 64 * std::ssize(phases));
  int64_t most = std::clamp<int64_t>(room / std::max<int64_t>(bytes, 1), 1, maxSlots);
  most = ceilDiv(maxSlots, ceilDiv(maxSlots, most));
  int64_t deepest = barriers();
  for (auto &[value, phase] : phases)
    if (phase.staged)
      phase.scratch = task.allocate(most * stagedBytes(value, segments));

  Val slots = count.value ? count.value : task.i32(count.integer);
  task.loop(0, most == maxSlots ? Operand(1) : count, most, [&](Val first) {
    auto slotAt = [&](Val resident) {
      Slot slot{.valid = task.truth(true), .number = first + resident, .resident = resident};
      locate(slot);
      return slot;
    };
    Batch batch{most, min(slots - first, most), slotAt};
    for (int64_t depth = 0; depth <= deepest; ++depth) {
      for (auto &[value, phase] : phases) {
        if (phase.depth != depth)
          continue;
        if (isInside(value) && isSharedReduction(value.getDefiningOp()))
          runReduction(value, phase, batch);
        else
          runElementwise(value, phase, batch);
      }
      if (depth < deepest || most < maxSlots)
        task.team.sync();
    }
  });
}

} // namespace tenon::backend
