#include "compiler/backend/schedules/Cut.h"

namespace tenon::backend {

constexpr int64_t kSign = 0x80000000;

Val orderOf(Val values) {
  Val bits = (values + 0.0).asBits();
  return bits ^ (compute<arith::ShRSIOp>(bits, values.owner().i32(31, values.lanes())) | kSign);
}

Val valueOf(Val order) { return select(order < 0, order ^ kSign, order ^ -1).asFloat(); }

Val keyOf(Val values) {
  return select(compute<math::AbsFOp>(values) < kInfinity, orderOf(values), 0);
}

Val isAbove(Val key, Val other) {
  int64_t lanes = std::max(key.lanes(), other.lanes());
  return key.owner().make<arith::CmpIOp>(arith::CmpIPredicate::ugt, spread(key, lanes),
                                         spread(other, lanes));
}

Cut findBin(Task &task, Val bins, int64_t count, Val need) {
  const Team &team = task.team;
  int64_t lanes = std::clamp<int64_t>(count / team.warpSize(), 1, 8);
  Var passed(task.i32(0)), taken(task.i32(0));
  task.loop(0, count, lanes * team.warpSize(), [&](Val start) {
    Val first = start + team.id % team.warpSize() * lanes;
    Val weights = loadWords(bins.at(first % count, 4), lanes);
    SmallVector<Val> sums = {weights[0]};
    for (int64_t lane = 1; lane < lanes; ++lane)
      sums.push_back(sums.back() + weights[lane]);
    Val upTo = join(sums) + (taken.get() + team.scanInWarp(sums.back()) - sums.back());
    Val before = (upTo < need) & (first + task.iota(lanes) < count - 1) & (passed.get() == start);
    Val most = fold(select(before, upTo, taken.get()), larger);
    passed.set(passed.get() + team.sumInWarp(fold(select(before, 1, 0), sum)));
    taken.set(team.largestInWarp(most));
  });
  return {passed.get(), need - taken.get()};
}

Cut findCut(Task &task, KeyRange range, Val need, function_ref<void(VisitKey)> forEachKey) {
  constexpr int64_t kDigitBits = 8, kBins = 1 << kDigitBits, kDigits = 32 / kDigitBits;
  const Team &team = task.team;
  // With bins of its own, a digit takes one barrier.
  constexpr int64_t kStride = kBins + 4;
  Val allBins = task.allocate(4 * kStride * kDigits);
  team.each(kStride * kDigits / 4, [&](Val i) { storeWords(task.i32(0, 4), allBins.at(i, 16)); });
  team.sync();
  Var low(range.low), rest(need);
  task.loop(0, range.bits, kDigitBits, [&](Val done) {
    Val bins = allBins.at(done / kDigitBits, 4 * kStride), lowest = low.get();
    Val shift = max(range.bits - done - kDigitBits, 0), digits = 1 << (range.bits - done - shift);
    forEachKey([&](Val key, Val weight) {
      Val digit = (key - lowest) >> shift;
      Val inside = isAbove(digits, digit), bin = digit ^ (kBins - 1);
      for (int64_t lane = 0; lane < key.lanes(); ++lane) {
        // A warp counts into one word at no extra cost, so a spare bin is cheaper than a branch.
        if (!weight && team.size > 1)
          team.addTo(bins.at(select(inside, bin, kBins)[lane], 4), task.i32(1));
        else
          task.when(inside[lane], [&] {
            team.addTo(bins.at(bin[lane], 4), weight ? weight[lane] : task.i32(1));
          });
      }
    });
    team.sync();
    Cut cut = findBin(task, bins, kBins, rest.get());
    low.set(lowest + ((cut.place ^ (kBins - 1)) << shift));
    rest.set(cut.rest);
  });
  return {low.get(), rest.get()};
}

} // namespace tenon::backend
