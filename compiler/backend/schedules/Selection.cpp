// Top-k and sampling. Both look for a cut in an order, a digit at a time, and count in integers, so
// that neither depends on which thread comes first.
#include "compiler/backend/schedules/Schedules.h"
#include "compiler/backend/schedules/Scores.h"

#include <numeric>

namespace tenon::backend {
namespace {

constexpr int64_t kDigitBits = 8, kBins = 1 << kDigitBits, kLargest = 0x7FFFFFFF;

/// Bits that order, without a sign, as finite values do. Other values get 0, which is below all.
Val keyOf(Val values) {
  Val bits = (values + 0.0).asBits();
  Val key = select(bits < 0, bits ^ -1, bits | 0x80000000);
  return select(compute<math::AbsFOp>(values) < kInfinity, key, 0);
}

Val isAbove(Val key, Val cut) { return (key ^ 0x80000000) > (cut ^ 0x80000000); }

/// Takes a key and its weight.
using Visit = function_ref<void(Val, Val)>;

struct Cut {
  Val key;
  /// The weight still needed once all that is above the key has been taken.
  Val rest;
};

/// The largest key such that the keys from it up weigh at least `need`, or 0 if there is none.
Cut findCut(Task &task, int64_t bits, Val need, function_ref<void(Visit)> forEachKey) {
  const Team &team = task.team;
  Val bins = task.allocate(4 * kBins), found = task.allocate(8);
  Var prefix(task.i32(0)), rest(need);
  task.loop(0, bits, kDigitBits, [&](Val done) {
    Val shift = (bits - kDigitBits) - done, known = prefix.get(), wanted = rest.get();
    team.each(kBins, [&](Val bin) { storeWords(task.i32(0), bins.at(bin, 4)); });
    team.sync();
    forEachKey([&](Val key, Val weight) {
      Val high = key >> shift;
      task.when((high >> kDigitBits) == known,
                [&] { team.addTo(bins.at(high % kBins, 4), weight); });
    });
    team.sync();

    Var passed(task.i32(0));
    task.loop(0, kBins, team.size, [&](Val start) {
      Val bin = (kBins - 1) - (start + team.id);
      Val weight = select(bin >= 0, loadWords(bins.at(max(bin, 0), 4)), 0);
      auto [before, total] = team.scan(weight);
      Val above = passed.get() + before;
      task.when((bin >= 0) & (above < wanted) & ((above + weight >= wanted) | (bin == 0)),
                [&] { storeWords(join({bin, wanted - above}), found); });
      passed.set(passed.get() + total);
    });
    team.sync();
    Val result = loadWords(found, 2);
    prefix.set((known << kDigitBits) | result[0]);
    rest.set(result[1]);
  });
  return {prefix.get(), rest.get()};
}

Val countTrue(Val tests) { return fold(select(tests, 1, 0), sum); }

} // namespace

void scheduleTopK(Tiling &tiling, TopKOp op) {
  Task &task = tiling.add("top_k", tiling.fewRows() ? 1024 : 256);
  const Team &team = task.team;
  task.setGrid(1);
  task.awaitInputs();
  ScoreRows scores(task, op.getScores());
  int64_t wanted = op.getType().getCount(), block = op.getType().getBlock();
  int64_t bits = scores.element.isBF16() ? 16 : 32;
  int64_t lanes = block == 1 ? std::gcd(scores.alignment, 256 / bitsOf(scores.element)) : 1;
  Val row = task.rowBegin() + task.block(), entries = scores.count(row), from = scores.address(row);
  Val items = ceilDiv(entries, block);

  // Each thread has a run of items, so that the order of the threads is that of the indices.
  Val each = ceilDiv(items, lanes * team.size) * lanes;
  auto forEachVector = [&](function_ref<void(Val first, Val keys)> visit) {
    task.loop(
        team.id * each, min((team.id + 1) * each, items), lanes,
        [&](Val first) {
          int64_t width = block == 1 ? lanes : std::gcd(std::gcd(block, scores.alignment), 8);
          Var best(task.i32(0, width));
          task.loop(0, lanes * block, width, [&](Val offset) {
            Val entry = first * block + offset;
            Val values =
                load(from.at(select(entry < entries, entry, 0), bytesOf(scores.element, 1)),
                     scores.element, width);
            Val keys = select(entry + task.iota(width) < entries, keyOf(values) >> (32 - bits), 0);
            best.set(compute<arith::MaxUIOp>(best.get(), keys));
          });
          Val keys = block == 1 ? best.get() : fold(best.get(), compute<arith::MaxUIOp, Val>);
          if (op.getKeepNewest())
            keys = select(first + task.iota(lanes) == items - 1, (int64_t{1} << bits) - 1, keys);
          visit(first, keys);
        },
        block == 1 ? 2 : 4);
  };
  Cut cut = findCut(task, bits, task.i32(wanted), [&](Visit visit) {
    forEachVector([&](Val, Val keys) {
      for (int64_t lane = 0; lane < lanes; ++lane)
        visit(keys[lane], task.i32(1));
    });
  });
  Val ties = select(cut.key == 0, 0, cut.rest);

  Var above(task.i32(0)), equal(task.i32(0));
  forEachVector([&](Val, Val keys) {
    above.set(above.get() + countTrue(isAbove(keys, cut.key)));
    equal.set(equal.get() + countTrue(keys == cut.key));
  });
  auto [aboveBefore, aboveAll] = team.scan(above.get());
  auto [equalBefore, equalAll] = team.scan(equal.get());

  Val to = task.rowOf(op, row, true);
  Var slot(aboveBefore + min(equalBefore, ties));
  equal.set(equalBefore);
  forEachVector([&](Val first, Val keys) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Val tied = keys[lane] == cut.key;
      task.when(isAbove(keys[lane], cut.key) | (tied & (equal.get() < ties)), [&] {
        storeWords(scores.entryOf(row, first + lane), to.at(slot.get(), 4));
        slot.set(slot.get() + 1);
      });
      equal.set(equal.get() + select(tied, 1, 0));
    }
  });
  task.loop(aboveAll + min(equalAll, ties) + team.id, wanted, team.size,
            [&](Val unused) { storeWords(task.i32(-1), to.at(unused, 4)); });
}

namespace {

/// Draws one token by the Gumbel trick: the largest of the scaled logits plus noise.
class Sampler {
public:
  Sampler(Task &task, OutputOp output, Val number)
      : task(task), team(task.team), element(elementOf(output.getRows())),
        vocabulary(widthOf(output.getRows())), lanes(std::gcd(vocabulary, task.target.lanes)),
        logits(task.buffer({BufferUse::Output, output.getOperation()})
                   .at(number, rowBytes(output.getRows()))) {}

  struct Best {
    Val value, token;
  };

  /// The largest `rank(logits, tokens)`, and the lowest token that has it.
  Best findBest(function_ref<Val(Val, Val)> rank) {
    Var values(task.f32(-kInfinity, lanes)), tokens(task.i32(0, lanes));
    forEachVector([&](Val logit, Val token) {
      Val value = rank(logit, token), better = value > values.get();
      tokens.set(select(better, token, tokens.get()));
      values.set(select(better, value, values.get()));
    });
    Val best = team.reduce(fold(values.get(), larger), larger);
    Val holders = select(values.get() == best, tokens.get(), kLargest);
    return {best, team.reduce(fold(holders, min<Val, Val>), min<Val, Val>)};
  }

  Val draw(Val settings, Val position, Val peak) {
    auto setting = [&](size_t offset) {
      return loadWords(settings.at(static_cast<int64_t>(offset)));
    };
    Val sharpness = 1.0 / setting(offsetof(abi::Sampling, temperature)).asFloat();
    Val topK = setting(offsetof(abi::Sampling, topK));
    Val topP = setting(offsetof(abi::Sampling, topP)).asFloat();
    Var floor(task.i32(0));
    auto ifKept = [&](Val logit, Val value, double otherwise) {
      return select(isAbove(floor.get(), keyOf(logit)), otherwise, value);
    };
    auto raiseFloor = [&](Val need, function_ref<Val(Val)> weigh) {
      floor.set(findCut(task, 32, need, [&](Visit visit) {
                  forEachVector([&](Val logit, Val) {
                    Val keys = keyOf(logit), weights = weigh(logit);
                    for (int64_t lane = 0; lane < lanes; ++lane)
                      task.when(weights[lane] > 0, [&] { visit(keys[lane], weights[lane]); });
                  });
                }).key);
    };

    task.when(topK > 0, [&] { raiseFloor(topK, [&](Val) { return task.i32(1, lanes); }); });
    task.when(topP < 1.0, [&] {
      constexpr double kWhole = 1 << 30;
      auto odds = [&](Val logit) {
        return ifKept(logit, compute<math::ExpOp>((logit - peak) * sharpness), 0);
      };
      auto toInteger = [&](Val x) { return task.make<arith::FPToSIOp>(x.asBits().type(), x); };
      Var totals(task.f32(0, lanes));
      forEachVector([&](Val logit, Val) { totals.set(totals.get() + odds(logit)); });
      Val unit = kWhole / team.reduce(fold(totals.get(), sum), sum), before = floor.get();
      raiseFloor(max(toInteger(topP * kWhole), 1),
                 [&](Val logit) { return toInteger(fma(odds(logit), unit, 0.5)); });
      floor.set(compute<arith::MaxUIOp>(floor.get(), before));
    });

    Val stream = abi::fillHash(setting(offsetof(abi::Sampling, seed)), position);
    return findBest([&](Val logit, Val token) {
             // An odd multiple of 2^-24, so that neither logarithm meets 0.
             Val uniform =
                 task.make<arith::SIToFPOp>(logit.type(), (abi::fillHash(stream, token) >> 8) | 1) *
                 0x1p-24;
             Val noise = compute<math::LogOp>(0.0 - compute<math::LogOp>(uniform));
             return ifKept(logit, (logit - peak) * sharpness - noise, -kInfinity);
           })
        .token;
  }

private:
  void forEachVector(function_ref<void(Val logits, Val tokens)> visit) {
    team.each(
        vocabulary / lanes,
        [&](Val i) {
          visit(load(logits.at(i, bytesOf(element, lanes)), element, lanes),
                i * lanes + task.iota(lanes));
        },
        2);
  }

  Task &task;
  const Team &team;
  Type element;
  int64_t vocabulary, lanes;
  Val logits;
};

} // namespace

void scheduleSampling(Tiling &tiling, OutputOp output) {
  Task &task = tiling.add("sample", 1024);
  task.setGrid(1);
  task.awaitInputs();
  Val row = task.rowBegin() + task.block(), number = task.fact(row, &abi::Row::output);
  task.when(number >= 0, [&] {
    Sampler sampler(task, output, number);
    Sampler::Best greedy = sampler.findBest([](Val logit, Val) { return logit; });
    Var token(greedy.token);
    Val settings = task.buffer({BufferUse::Sampling}).at(number, sizeof(abi::Sampling));
    Val temperature = loadWords(settings.at(offsetof(abi::Sampling, temperature))).asFloat();
    task.when(temperature > 0.0, [&] {
      token.set(sampler.draw(settings, task.fact(row, &abi::Row::position), greedy.value));
    });
    Val samples = task.buffer(writing({BufferUse::Output, output.getOperation(), 1}));
    task.team.once([&] { storeWords(token.get(), samples.at(number, 4)); });
  });
}

} // namespace tenon::backend
