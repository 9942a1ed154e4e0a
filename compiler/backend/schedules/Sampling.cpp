// Draws a token by the Gumbel trick: of those that are kept, the one with the largest scaled logit
// plus noise. The vocabulary is spread over the chip in *parts*, for three launches:
//
// 1. Each part finds its largest logit. If that of all is not finite, the token is -1.
// 2. The tokens are tallied in bins by their distance from the largest of all: their number for
//    top-k, or else their mass for top-p. A greedy draw ends here.
// 3. The tally shows the bin that the cut lies in. Each part draws among its tokens that are sure
//    to be kept, and lists the *doubtful* ones. The last to finish finds the exact cut among those.
#include "compiler/backend/schedules/Cut.h"
#include "compiler/backend/schedules/Schedules.h"
#include "compiler/backend/tiling/Relay.h"

#include <numeric>

namespace tenon::backend {
namespace {

constexpr int64_t kMostParts = 64, kBins = 4096, kListed = 4096;
/// The weight of all the mass.
constexpr double kWhole = 1 << 30;

struct List {
  std::array<int32_t, kListed> tokens;
  /// They keep their own type, which may be narrower.
  std::array<float, kListed> logits;
};

/// What the launches pass on for a row.
struct Notes {
  struct alignas(16) Part {
    float value;
    int32_t token;
    /// The sum of the part's odds against its own largest logit.
    float odds;
  };

  std::array<Part, kMostParts> peaks, draws;
  std::array<int32_t, kBins> tally;
  int32_t finished, doubtful;
  /// If more are doubtful than fit, they are looked for again in the whole vocabulary.
  alignas(16) List list;
};
static_assert(sizeof(Notes) <= abi::kNoteBytes);

struct Best {
  Val value, token;
};

/// The largest value that a thread has seen, and the lowest token that had it.
class Leader {
public:
  Leader(Task &task, int64_t lanes)
      : values(task.f32(-kInfinity, lanes)), tokens(task.i32(0, lanes)) {}

  void offer(Val value, Val token) const {
    Val better = (value > values.get()) | ((value == values.get()) & (token < tokens.get()));
    tokens.set(select(better, token, tokens.get()));
    values.set(select(better, value, values.get()));
  }

  /// The best among the threads whose words `largest` combines.
  Best among(function_ref<Val(Val)> largest) const {
    Val value = valueOf(largest(orderOf(fold(values.get(), larger))));
    Val holders = select(values.get() == value, tokens.get() ^ -1, 0);
    return {value, largest(fold(holders, compute<arith::MaxUIOp, Val>)) ^ -1};
  }

private:
  Var values, tokens;
};

/// One block's view of a row.
class Sampler {
public:
  Sampler(Task &task, OutputOp output, int64_t parts, int64_t blocks);

  void findPeaks();
  void tally();
  void draw();

  Val wanted() const { return number >= 0; }

private:
  using Visit = function_ref<void(Val logits, Val tokens)>;

  Val note(size_t offset) const { return notes.at(static_cast<int64_t>(offset)); }
  Val partNote(size_t offset, Val part) const { return note(offset).at(part, sizeof(Notes::Part)); }
  /// A NaN among the logits counts as an infinite peak.
  Val canDraw() const { return compute<math::AbsFOp>(peak) < kInfinity; }
  Val oddsOf(Val logit, Val against) const;
  Val massOf(Val logit, Val unit) const;
  Val binOf(Val logit) const;
  Val withNoise(Val logit, Val token) const;
  Val isDoubtful(Val logit, Val cutBin) const;

  void forEachPart(function_ref<void(Val)> visit) const;
  void forEachVector(Val part, Visit visit) const;
  Best bestOfTeam(const Leader &leader) const;
  Best bestOfParts(size_t offset) const;
  Val massUnit() const;
  Cut findCutBin() const;
  void drawAmongDoubtful(Cut cut, Val unit, const Leader &leader) const;
  void drawAtRandom() const;
  void finish(Val token) const;

  Task &task;
  const Team &team;
  Operation *output;
  Type element;
  int64_t vocabulary, lanes, parts, blocks;
  Val row, number, logits, notes;
  Val isRandom, sharpness, topK, topP, stream;
  /// Whether the tally is of numbers or of mass. If neither, all are kept.
  Val byCount, byMass;
  Val peak;
};

Sampler::Sampler(Task &task, OutputOp output, int64_t parts, int64_t blocks)
    : task(task), team(task.team), output(output), element(elementOf(output.getRows())),
      vocabulary(widthOf(output.getRows())),
      lanes(std::gcd(vocabulary, task.target.gpu ? 4 : task.target.lanes)), parts(parts),
      blocks(blocks), row(task.rowBegin() + task.block() / blocks),
      number(task.fact(row, &abi::Row::output)),
      logits(task.buffer({BufferUse::Output, output.getOperation()})
                 .at(number, rowBytes(output.getRows()))),
      notes(task.buffer(writing({BufferUse::Notes})).at(number, abi::kNoteBytes)) {
  auto setting = [&](size_t offset) {
    return task.make<tile::ReadOp>(task.buffer({BufferUse::Sampling})
                                       .at(max(number, 0), sizeof(abi::Sampling))
                                       .at(static_cast<int64_t>(offset)));
  };
  Val temperature = setting(offsetof(abi::Sampling, temperature)).asFloat();
  // Anything smaller has no finite inverse.
  isRandom = temperature >= std::numeric_limits<float>::min();
  sharpness = 1.0 / temperature;
  topK = setting(offsetof(abi::Sampling, topK));
  topP = setting(offsetof(abi::Sampling, topP)).asFloat();
  stream =
      abi::fillHash(setting(offsetof(abi::Sampling, seed)), task.fact(row, &abi::Row::position));
  byCount = isRandom & (topK > 0) & (topK < vocabulary);
  byMass = isRandom & (topP < 1.0) & (byCount ^ task.truth(true));
}

/// NaN has no chance.
Val Sampler::oddsOf(Val logit, Val against) const {
  return max(compute<math::ExpOp>((logit - against) * sharpness), 0.0);
}

Val toInteger(Val x) { return x.owner().make<arith::FPToSIOp>(x.asBits().type(), x); }

Val Sampler::massOf(Val logit, Val unit) const {
  return toInteger(fma(oddsOf(logit, peak), unit, 0.5));
}

/// The leading bits of the distance, so that bins are fine wherever the logits crowd.
Val Sampler::binOf(Val logit) const {
  constexpr float kNearest = 0x1p-4, kFarthest = 0x1.FFp11;
  constexpr int64_t kShift = 15;
  static_assert((std::bit_cast<int32_t>(kFarthest) - std::bit_cast<int32_t>(kNearest)) >> kShift ==
                kBins - 1);
  return (min(peak - logit + kNearest, kFarthest).asBits() - std::bit_cast<int32_t>(kNearest)) >>
         kShift;
}

Val Sampler::withNoise(Val logit, Val token) const {
  // An odd multiple of 2^-24, so that neither logarithm meets 0.
  Val chance =
      task.make<arith::SIToFPOp>(logit.type(), (abi::fillHash(stream, token) >> 8) | 1) * 0x1p-24;
  return (logit - peak) * sharpness - compute<math::LogOp>(0.0 - compute<math::LogOp>(chance));
}

/// Top-p after top-k depends on the mass of the best k, so all of those are in doubt.
Val Sampler::isDoubtful(Val logit, Val cutBin) const {
  Val bin = binOf(logit);
  return (logit > -kInfinity) & (bin <= cutBin) & (bin >= select(byCount, 0, cutBin));
}

void Sampler::forEachPart(function_ref<void(Val)> visit) const {
  if (blocks == parts)
    return visit(task.block() % blocks);
  task.loop(task.block() % blocks, parts, blocks, visit);
}

void Sampler::forEachVector(Val part, Visit visit) const {
  int64_t vectors = vocabulary / lanes, each = ceilDiv(vectors, parts);
  task.loop(part * each + team.id, min((part + 1) * each, vectors), team.size, [&](Val i) {
    visit(load(logits.at(i, bytesOf(element, lanes)), element, lanes),
          i * lanes + task.iota(lanes));
  });
}

Best Sampler::bestOfTeam(const Leader &leader) const {
  return leader.among([&](Val word) { return team.largest(word); });
}

Best Sampler::bestOfParts(size_t offset) const {
  Leader leader(task, 1);
  for (int64_t start = 0; start < parts; start += team.warpSize()) {
    Val best = loadWords(partNote(offset, min(start + team.id % team.warpSize(), parts - 1)), 2);
    leader.offer(best[0].asFloat(), best[1]);
  }
  return leader.among([&](Val word) { return team.largestInWarp(word); });
}

/// The weight of the largest logit's mass, if the tally is by mass.
Val Sampler::massUnit() const {
  Val total = task.f32(0);
  for (int64_t start = 0; start < parts; start += team.warpSize()) {
    Val part = start + team.id % team.warpSize();
    Val noted = loadWords(partNote(offsetof(Notes, peaks), min(part, parts - 1)), 4).asFloat();
    total = total + select(part < parts, noted[2] * oddsOf(noted[0], peak), 0.0);
  }
  return kWhole / max(reduceAcrossLanes(total, team.warpSize(), sum), 1.0);
}

void Sampler::finish(Val token) const {
  Val samples = task.buffer(writing({BufferUse::Output, output, 1}));
  team.once([&] { storeWords(token, samples.at(number, 4)); });
}

void Sampler::findPeaks() {
  forEachPart([&](Val part) {
    Leader leader(task, lanes);
    forEachVector(part, [&](Val logit, Val token) {
      leader.offer(select(logit != logit, kInfinity, logit), token);
    });
    Best best = bestOfTeam(leader);
    Var odds(task.f32(0));
    task.when(byMass, [&] {
      Var sums(task.f32(0, lanes));
      forEachVector(part,
                    [&](Val logit, Val) { sums.set(sums.get() + oddsOf(logit, best.value)); });
      odds.set(team.reduce(fold(sums.get(), sum), sum));
    });
    team.once([&] {
      storeWords(join({best.value.asBits(), best.token, odds.get().asBits(), task.i32(0)}),
                 partNote(offsetof(Notes, peaks), part));
    });
  });
  // The tally, and the two counts after it.
  task.when(isRandom, [&] {
    task.loop(task.block() % blocks * team.size + team.id, kBins + 2, blocks * team.size,
              [&](Val i) { storeWords(task.i32(0), note(offsetof(Notes, tally)).at(i, 4)); });
  });
}

void Sampler::tally() {
  Best greedy = bestOfParts(offsetof(Notes, peaks));
  peak = greedy.value;
  task.when(task.block() % blocks == 0, [&] { finish(select(canDraw(), greedy.token, -1)); });
  task.when(canDraw() & (byCount | byMass), [&] {
    Val bins = task.allocate(4 * kBins), unit = massUnit();
    team.each(kBins / 4, [&](Val i) { storeWords(task.i32(0, 4), bins.at(i, 16)); });
    team.sync();
    forEachPart([&](Val part) {
      forEachVector(part, [&](Val logit, Val) {
        Val weights = select(byCount, 1, massOf(logit, unit)), places = binOf(logit);
        for (int64_t lane = 0; lane < lanes; ++lane)
          task.when(weights[lane] > 0,
                    [&] { team.addTo(bins.at(places[lane], 4), weights[lane]); });
      });
    });
    team.sync();
    team.each(
        kBins,
        [&](Val bin) {
          Val weight = loadWords(bins.at(bin, 4));
          task.when(weight > 0,
                    [&] { team.addTo(note(offsetof(Notes, tally)).at(bin, 4), weight); });
        },
        4);
  });
}

Cut Sampler::findCutBin() const {
  constexpr int64_t kCoarse = 256, kFine = kBins / kCoarse;
  Val bins = task.allocate(4 * kBins), coarse = task.allocate(4 * kCoarse);
  team.each(kCoarse, [&](Val i) {
    Val weights = loadWords(note(offsetof(Notes, tally)).at(i, 4 * kFine), kFine);
    storeWords(weights, bins.at(i, 4 * kFine));
    storeWords(fold(weights, sum), coarse.at(i, 4));
  });
  team.sync();
  Cut rough =
      findBin(task, coarse, kCoarse, select(byCount, topK, max(toInteger(topP * kWhole), 1)));
  Cut fine = findBin(task, bins.at(rough.place, 4 * kFine), kFine, rough.rest);
  return {rough.place * kFine + fine.place, fine.rest};
}

void Sampler::drawAmongDoubtful(Cut cut, Val unit, const Leader &leader) const {
  Val count = loadWords(note(offsetof(Notes, doubtful))), listed = count <= kListed;
  // It is read many times, so it is brought near.
  Val list = task.allocate(sizeof(List));
  team.each(sizeof(List) / 64, [&](Val i) {
    storeWords(loadWords(note(offsetof(Notes, list)).at(i, 64), 16), list.at(i, 64));
  });
  team.sync();
  Val from = select(listed, list.at(offsetof(List, logits)), logits);
  // The list is in no fixed order, so all sums over it are of integers.
  Var floor(task.i32(0));
  auto forEachKept = [&](Visit visit) {
    team.each(select(listed, count, vocabulary), [&](Val i) {
      Val token = select(listed, loadWords(list.at(i % kListed, 4)), i);
      Val logit = load(from.at(i, bytesOf(element, 1)), element);
      task.when(isDoubtful(logit, cut.place) & (isAbove(floor.get(), orderOf(logit)) == 0),
                [&] { visit(logit, token); });
    });
  };
  task.when(count > 0, [&] {
    Var lowest(task.i32(-1)), highest(task.i32(0));
    forEachKept([&](Val logit, Val) {
      lowest.set(compute<arith::MinUIOp>(lowest.get(), orderOf(logit)));
      highest.set(compute<arith::MaxUIOp>(highest.get(), orderOf(logit)));
    });
    floor.set(team.largest(lowest.get() ^ -1) ^ -1);
    Val top = team.largest(highest.get());
    auto raiseFloor = [&](Val need, function_ref<Val(Val)> weigh) {
      KeyRange range{floor.get(), 32 - compute<math::CountLeadingZerosOp>(top - floor.get())};
      floor.set(findCut(task, range, need, [&](VisitKey visit) {
                  forEachKept([&](Val logit, Val) { visit(orderOf(logit), weigh(logit)); });
                }).place);
    };

    task.when(byCount, [&] { raiseFloor(topK, [](Val) { return Val(); }); });
    task.when(topP < 1.0, [&] {
      Var keptUnit(unit), need(cut.rest);
      task.when(byCount, [&] {
        constexpr double kFixedPoint = 0x1p32;
        Type wide = task.ops.getI64Type();
        Var odds(task.constant(wide, 0));
        forEachKept([&](Val logit, Val) {
          odds.set(odds.get() +
                   task.make<arith::FPToSIOp>(wide, oddsOf(logit, peak) * kFixedPoint));
        });
        Val total = task.make<arith::SIToFPOp>(unit.type(), team.reduce(odds.get(), sum));
        keptUnit.set(kWhole / max(total / kFixedPoint, 1.0));
        need.set(max(toInteger(topP * kWhole), 1));
      });
      raiseFloor(need.get(), [&](Val logit) { return massOf(logit, keptUnit.get()); });
    });
    forEachKept([&](Val logit, Val token) { leader.offer(withNoise(logit, token), token); });
  });
}

void Sampler::drawAtRandom() const {
  Val unit = massUnit();
  Cut cut = findCutBin();
  cut.place = select(byCount | byMass, cut.place, kBins);
  forEachPart([&](Val part) {
    Leader leader(task, lanes);
    forEachVector(part, [&](Val logit, Val token) {
      Val doubtful = isDoubtful(logit, cut.place), count = fold(select(doubtful, 1, 0), sum);
      Var slot(task.i32(0));
      task.when(count > 0, [&] { slot.set(team.addTo(note(offsetof(Notes, doubtful)), count)); });
      task.when(byCount == 0, [&] {
        leader.offer(select(binOf(logit) < cut.place, withNoise(logit, token), -kInfinity), token);
      });
      for (int64_t lane = 0; lane < lanes; ++lane) {
        task.when(doubtful[lane] & (slot.get() < kListed), [&] {
          Val list = note(offsetof(Notes, list));
          storeWords(token[lane], list.at(slot.get(), 4));
          store(logit[lane], list.at(offsetof(List, logits)).at(slot.get(), bytesOf(element, 1)),
                element);
          slot.set(slot.get() + 1);
        });
      }
    });
    Best best = bestOfTeam(leader);
    team.once([&] {
      storeWords(join({best.value.asBits(), best.token}), partNote(offsetof(Notes, draws), part));
    });
  });
  lastToArrive(task, note(offsetof(Notes, finished)), task.i32(blocks), [&] {
    Best sure = bestOfParts(offsetof(Notes, draws));
    Leader leader(task, 1);
    leader.offer(sure.value, sure.token);
    drawAmongDoubtful(cut, unit, leader);
    finish(bestOfTeam(leader).token);
  });
}

void Sampler::draw() {
  task.when(isRandom, [&] {
    peak = bestOfParts(offsetof(Notes, peaks)).value;
    task.when(canDraw(), [&] { drawAtRandom(); });
  });
}

} // namespace

void scheduleSampling(Tiling &tiling, OutputOp output) {
  constexpr int64_t kThreads = 512;
  // The parts are the same in steps of any size, since the sum of the odds depends on them. A CPU
  // has no atomic additions, so it has one.
  int64_t parts = tiling.target.gpu
                      ? std::min(ceilDiv(widthOf(output.getRows()), 4 * kThreads), kMostParts)
                      : 1;
  int64_t blocks = tiling.fewRows() ? parts : std::min<int64_t>(parts, 8);
  auto launch = [&](StringRef name, void (Sampler::*work)()) {
    Task &task = tiling.add(name, kThreads);
    task.residentBlocks = 2;
    task.setGrid(blocks);
    Sampler sampler(task, output, parts, blocks);
    task.awaitInputs();
    task.when(sampler.wanted(), [&] { (sampler.*work)(); });
  };
  launch("sample_peaks", &Sampler::findPeaks);
  launch("sample_tally", &Sampler::tally);
  launch("sample", &Sampler::draw);
}

} // namespace tenon::backend
