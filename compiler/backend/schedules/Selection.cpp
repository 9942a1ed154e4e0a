// Top-k. An *item* is an entry or a block of entries.
//
// Rank runs of adjacent items by their best item, and equal ones by their place. Then the best k
// items lie in the best k runs, whatever ties there are: each of those runs has an item that beats
// all that are outside them. So a long row is chosen from in rounds. Each picks k runs, and the
// next looks only at their parts.
#include "compiler/backend/schedules/Cut.h"
#include "compiler/backend/schedules/Schedules.h"
#include "compiler/backend/schedules/Scores.h"

#include <numeric>

namespace tenon::backend {
namespace {

/// The keys that a thread takes at a time.
constexpr int64_t kLanes = 8;

class Selector {
public:
  Selector(Task &task, TopKOp op, Val row);

  void emit();

private:
  /// The runs that a round chooses among, which are numbered from 0 in the order of the row.
  struct Round {
    /// A run has `2^shift` items.
    Val shift, runs;
    /// Unless this is the first round, the runs are the parts of those in the list `earlier`.
    Val isFirst, earlier;
  };

  Val placeOf(const Round &round, Val run) const;
  void rank(const Round &round);
  void rankFrom(const Round &round, Val from, Val count, Val length, int64_t width, bool single);
  Val pick(const Round &round, Val list);
  Val loadKeys(Val first) const;

  Task &task;
  const Team &team;
  TopKOp op;
  ScoreRows scores;
  int64_t wanted, block, bits;
  /// The parts of a run, and the most runs in a round.
  int64_t parts = 0, capacity = 0;
  Val row, items, keys, lists;
};

Selector::Selector(Task &task, TopKOp op, Val row)
    : task(task), team(task.team), op(op), scores(task, op.getScores()),
      wanted(op.getType().getCount()), block(op.getType().getBlock()),
      bits(scores.element.isBF16() ? 16 : 32), row(row), items(ceilDiv(scores.count(row), block)) {
  constexpr int64_t kLeastCapacity = 8192;
  int64_t bytes = 0;
  for (int64_t candidate : {16, 4, 2}) {
    parts = candidate;
    capacity = roundUp(std::max(wanted * parts, kLeastCapacity), 2 * kLanes * team.size);
    bytes = capacity * bits / 8 + roundUp(2 * 4 * wanted, 16);
    if (bytes <= task.target.scratchBytes / 4)
      break;
  }
  keys = bytes <= task.target.scratchBytes / 2
             ? task.allocate(bytes)
             : task.buffer(writing(task.tiling.temporary(bytes, true))).at(row, bytes);
  lists = keys.at(capacity * bits / 8);
}

/// Which of all the row's runs of this length `run` is.
Val Selector::placeOf(const Round &round, Val run) const {
  Val whole = loadWords(round.earlier.at(min(run / parts, wanted - 1), 4));
  return select(round.isFirst, run, whole * parts + run % parts);
}

/// Stores the keys of the runs, each of which has `length` of the `count` values at `from`. A load
/// takes `width` values: of one run, or if they are `single` of as many runs.
void Selector::rankFrom(const Round &round, Val from, Val count, Val length, int64_t width,
                        bool single) {
  // Loads of several runs are in flight together.
  int64_t together = single ? width : 1, batch = team.size == 1 ? 1 : single ? 2 : 4;
  int64_t stride = together * team.size;
  Val end = ceilDiv(round.runs, kLanes) * kLanes;
  task.loop(team.id * together, end, batch * stride, [&](Val start) {
    SmallVector<Val> places;
    SmallVector<Var> best;
    for (int64_t i = 0; i < batch; ++i) {
      Val run = start + i * stride;
      places.push_back(select(run < round.runs, placeOf(round, run), (items >> round.shift) + 1));
      best.emplace_back(task.f32(-kInfinity, together));
    }
    task.loop(0, single ? Operand(1) : Operand(length), width, [&](Val offset) {
      for (auto [place, sofar] : llvm::zip(places, best)) {
        Val first = place * length + offset, left = count - first;
        Val values = load(from.at(select(left > 0, first, 0), bytesOf(scores.element, 1)),
                          scores.element, width);
        values = select(task.iota(width) < left, values, -kInfinity);
        sofar.set(single ? values : max(sofar.get(), fold(finite(values), larger)));
      }
    });
    for (int64_t i = 0; i < batch; ++i) {
      Val key = keyOf(best[i].get()), run = start + i * stride;
      if (op.getKeepNewest())
        key = select(places[i] + task.iota(together) == (items - 1) >> round.shift, -1, key);
      store(key >> (32 - bits), keys.at(run, bits / 8), task.ops.getIntegerType(bits));
    }
  });
}

void Selector::rank(const Round &round) {
  Val from = scores.address(row), count = scores.count(row), length = block << round.shift;
  if (scores.summarized) {
    constexpr int64_t kEach = ScoreRows::kSummarized;
    Val suits = (1 << round.shift) >= kEach;
    from = select(suits, scores.summary(row), from);
    count = select(suits, ceilDiv(count, kEach), count);
    length = select(suits, length / kEach, length);
  }
  auto rankRuns = [&] {
    int64_t width = std::gcd(scores.alignment, 256 / bitsOf(scores.element));
    rankFrom(round, from, count, length, std::gcd(width, block > 1 ? block : parts), false);
  };
  if (block > 1)
    return rankRuns();
  int64_t width = std::gcd(std::gcd(scores.alignment, kLanes), parts);
  task.when(length == 1, [&] { rankFrom(round, from, count, task.i32(1), width, true); }, rankRuns);
}

Val Selector::loadKeys(Val first) const {
  return load(keys.at(first, bits / 8), task.ops.getIntegerType(bits), kLanes);
}

/// Lists the best runs in ascending order, and gives their number.
Val Selector::pick(const Round &round, Val list) {
  // Each thread has adjacent runs, so that the order of the threads is that of the row.
  Val each = ceilDiv(round.runs, kLanes * team.size) * kLanes;
  auto forEachVector = [&](function_ref<void(Val first)> visit) {
    task.loop(team.id * each, min((team.id + 1) * each, round.runs), kLanes, visit);
  };
  // If all are wanted, no digit is looked at and the cut is at 0.
  KeyRange range{task.i32(0), select(round.runs > wanted, bits, 0)};
  Cut cut = findCut(task, range, task.i32(wanted), [&](VisitKey visit) {
    forEachVector([&](Val first) { visit(loadKeys(first), {}); });
  });
  Val ties = select(cut.place == 0, 0, cut.rest);

  // Each vector of keys gives way to two masks, in which the first key has the highest bit.
  Var above(task.i32(0)), equal(task.i32(0));
  forEachVector([&](Val first) {
    Val loaded = loadKeys(first), flags = (1 << (kLanes - 1)) >> task.iota(kLanes);
    Val masks = join({fold(select(isAbove(loaded, cut.place), flags, 0), sum),
                      fold(select(loaded == cut.place, flags, 0), sum)});
    above.set(above.get() + compute<math::CtPopOp>(masks[0]));
    equal.set(equal.get() + compute<math::CtPopOp>(masks[1]));
    storeWords(masks, keys.at(first, bits / 8));
  });
  Val before, all;
  if (constexpr int64_t kHalf = 1 << 16; capacity < kHalf) {
    // Both counts fit in a word.
    std::tie(before, all) = team.scan(above.get() * kHalf + equal.get());
    before = join({before / kHalf, before % kHalf});
    all = join({all / kHalf, all % kHalf});
  } else {
    auto [aboveBefore, aboveAll] = team.scan(above.get());
    auto [equalBefore, equalAll] = team.scan(equal.get());
    before = join({aboveBefore, equalBefore});
    all = join({aboveAll, equalAll});
  }

  Var slot(before[0] + min(before[1], ties)), tiesLeft(ties - before[1]);
  forEachVector([&](Val first) {
    Val masks = loadWords(keys.at(first, bits / 8), 2);
    Var tied(select(tiesLeft.get() > 0, masks[1], 0));
    task.loopWhile([&] { return compute<math::CtPopOp>(tied.get()) > max(tiesLeft.get(), 0); },
                   [&] { tied.set(tied.get() & (tied.get() - 1)); });
    tiesLeft.set(tiesLeft.get() - compute<math::CtPopOp>(masks[1]));
    Var chosen((masks[0] | tied.get()) << (32 - kLanes));
    task.loopWhile([&] { return chosen.get() != 0; },
                   [&] {
                     Val lane = compute<math::CountLeadingZerosOp>(chosen.get());
                     storeWords(first + lane, list.at(slot.get(), 4));
                     slot.set(slot.get() + 1);
                     chosen.set(chosen.get() & (0x7FFFFFFF >> lane));
                   });
  });
  team.sync();
  return all[0] + min(all[1], ties);
}

void Selector::emit() {
  int64_t partBits = llvm::Log2_64(parts);
  auto runsOf = [&](Val shift) { return (items + ((1 << shift) - 1)) >> shift; };
  Var first(task.i32(0));
  task.loopWhile([&] { return runsOf(first.get()) > capacity; },
                 [&] { first.set(first.get() + partBits); });
  Var runs(runsOf(first.get()));
  task.loop(0, first.get() + 1, partBits, [&](Val done) {
    Val turn = done / partBits, list = lists.at(turn % 2, 4 * wanted);
    Round round{first.get() - done, runs.get(), done == 0, lists.at((turn + 1) % 2, 4 * wanted)};
    rank(round);
    // The first round reads most, and the next launch would slow it with its early loads.
    if (task.target.gpu)
      task.make<tile::StartNextOp>();
    Val picked = pick(round, list);
    team.each(wanted, [&](Val slot) {
      Val used = slot < picked;
      Val place = select(used, placeOf(round, select(used, loadWords(list.at(slot, 4)), 0)), 0);
      task.when(
          round.shift > 0, [&] { storeWords(place, list.at(slot, 4)); },
          [&] {
            storeWords(select(used, scores.entryOf(row, place), -1),
                       task.rowOf(op, row, true).at(slot, 4));
          });
    });
    team.sync();
    runs.set(picked * parts);
  });
}

} // namespace

void scheduleTopK(Tiling &tiling, TopKOp op) {
  // With few rows the chip is nearly idle, so all choices from the same scores run side by side.
  SmallVector<TopKOp> choices = {op};
  if (tiling.fewRows())
    choices = llvm::to_vector(op->getBlock()->getOps<TopKOp>());
  if (op != choices.front())
    return;
  Task &task = tiling.add("top_k", tiling.fewRows() ? 512 : 256);
  task.residentBlocks = tiling.fewRows() ? 1 : 4;
  task.setGrid(std::ssize(choices));
  task.awaitInputs(/*startNext=*/false);
  Val row = task.rowBegin() + task.block() / choices.size();
  for (auto [number, choice] : llvm::enumerate(choices)) {
    task.scratchTop = 0;
    task.when(task.block() % choices.size() == number, [&] { Selector(task, choice, row).emit(); });
  }
}

} // namespace tenon::backend
