// Attention of a few rows, which is bound by latency. A block has one row, up to 16 heads that
// share their keys, and a share of those keys. The heads are the rows of `mma`.
#include "compiler/backend/schedules/Attention.h"
#include "compiler/backend/tiling/Relay.h"

#include <format>

#include <numbers>

namespace tenon::backend {
namespace {

constexpr int64_t kWarps = kRelayTeam / kWarp, kMostStages = 3;
/// One block goes through this many tiles sooner than several could merge theirs.
constexpr int64_t kFewTiles = 4, kMostShares = 32;
/// The most that one block merges sooner than a launch of its own would.
constexpr int64_t kMostMergedBytes = 96L * 1024;

struct Shape {
  explicit Shape(const Attention &a)
      : heads(largestDivisor(a.heads, a.tiling.maxRows == 1 ? 8 : 16)), halves(ceilDiv(heads, 8)),
        bands(a.groups * a.heads / heads), copies(llvm::equal(a.keys, a.values) ? 1 : 2),
        rowBytes(2 * a.width + 16) {
    // Each warp should have eight keys of a tile, and a tile should be one of several in flight.
    int64_t keyBytes = 2 * a.width * copies;
    keys = keyBytes <= 256 ? 128 : keyBytes <= 512 || (copies == 1 && a.width <= 512) ? 64 : 32;
    biasOffset = copies * keys * rowBytes;
    stageBytes = biasOffset + 4 * keys;
    powerStride = 2 * keys + 16;
    auto stagesWith = [&](int64_t heads) {
      int64_t room = relayScratch(a.tiling.target) - heads * (rowBytes + powerStride + 4 * kWarps);
      return std::min((room - 64) / stageBytes, kMostStages);
    };
    stages = stagesWith(8 * halves);
    fewestTiles = std::clamp<int64_t>(stagesWith(16), 1, 2);

    // The shares decide the order of the sums, so they are those of one row wherever that is owed.
    int64_t rivals = a.tiling.maxRows > abi::kReproducibleRows
                         ? bands * a.tiling.maxRows / 4
                         : a.groups * a.heads / largestDivisor(a.heads, 8);
    shares = a.partial ? a.shares
                       : std::clamp<int64_t>(a.tiling.target.cores / rivals, 1,
                                             std::min(a.mostTiles(keys), kMostShares));
  }

  /// A thread has one head of each eight.
  int64_t heads, halves, bands, copies, rowBytes, keys, biasOffset, stageBytes, powerStride, stages,
      shares;
  /// Of a share. Like `shares`, it does not follow `halves`.
  int64_t fewestTiles;
};

class Streaming {
public:
  explicit Streaming(const Attention &a)
      : a(a), shape(a),
        task(a.tiling.add(std::format("attend_{}x{}", a.groups * a.heads, a.width), kRelayTeam)),
        team(task.team), f32(task.ops.getF32Type()), warp(team.id / kWarp), lane(team.id % kWarp),
        queries(task.allocate(8 * shape.halves * shape.rowBytes)),
        powers(task.allocate(8 * shape.halves * shape.powerStride)),
        exchange(task.allocate(8 * shape.halves * 4 * kWarps)),
        ring(task.allocate(shape.stages * shape.stageBytes)) {}

  void emit();

private:
  /// The sums of one head over some keys, and what is needed to join them with others.
  struct Running {
    Var sums, peak, total;
  };

  Val stageOf(Val tile) const {
    return ring.at((tile - tiles.first) % shape.stages, shape.stageBytes);
  }
  Val blocksOfShare() const {
    return a.tiling.maxRows == 1 ? task.i32(shape.bands)
                                 : (task.rowEnd() - task.rowBegin()) * shape.bands;
  }
  void chooseTiles();
  void fill(Val tile, const Var *held = nullptr);
  void copyKey(const View &view, View::Found key, Val to);
  void loadQueries();
  Val leftOperand(Val matrix, int64_t stride, int64_t column);
  SmallVector<Val> acrossWarps(ArrayRef<Val> values, Combine combine);
  SmallVector<Val> score(Val stage);
  SmallVector<Val> exponentiate(ArrayRef<Val> scores, ArrayRef<Running> running);
  void accumulate(Val stage, ArrayRef<Val> decays, ArrayRef<Running> running);
  void attend(ArrayRef<Running> running);
  void storeResult(Val head, Val peak, Val total, Val isFirst,
                   function_ref<void(function_ref<void(Val channel, Val sums)>)> forSums);
  void finish(ArrayRef<Running> running);
  void merge(Val records);

  const Attention &a;
  Shape shape;
  Task &task;
  const Team &team;
  Type f32;
  Val warp, lane, queries, powers, exchange, ring;
  Val row, band, share, sharesUsed;
  std::vector<Attention::Source> sources;
  View::Range tiles;
};

void Streaming::chooseTiles() {
  sources = a.sourcesOf(task, row, row, shape.keys);
  if (a.partial || shape.shares == 1) {
    tiles = a.tilesOf(sources, share);
    return;
  }
  Val all = sources.back().endTile;
  Val shares = task.i32(shape.shares);
  // More blocks than multiprocessors would only take turns.
  if (a.tiling.maxRows > abi::kReproducibleRows)
    shares = min(max(task.target.cores / blocksOfShare(), 1), shares);
  Val each =
      select(all <= kFewTiles, kFewTiles, max((all + shares - 1) / shares, shape.fewestTiles));
  sharesUsed = max((all + each - 1) / each, 1);
  tiles = {share * each, min((share + 1) * each, all)};
}

/// A key that is not there becomes zeros, since 0 times whatever lay there might be NaN.
void Streaming::copyKey(const View &view, View::Found key, Val to) {
  int64_t inFlight = 16 / shape.halves;
  int64_t sharers = team.size / shape.keys, chunks = a.width / 8 / sharers;
  Val rank = team.id % sharers;
  Index start = Index(band * shape.heads / a.heads, a.groups) * a.width + Index(rank, sharers) * 8;
  auto target = [&](int64_t i) { return to.at(rank, 16).at(16 * sharers * i); };
  for (int64_t batch = 0; batch < chunks; batch += inFlight) {
    SmallVector<View::Raw> loaded;
    for (int64_t i = batch; i < std::min(batch + inFlight, chunks); ++i) {
      Index column = start + 8 * sharers * i;
      if (view.storage.isPlainBf16())
        task.make<tile::CopyOp>(target(i),
                                addressOf(view.address(key.place, 0), view.storage.element, column),
                                key.valid);
      else
        loaded.push_back(view.loadEight(key.place, column));
    }
    for (auto [i, raw] : llvm::enumerate(loaded))
      storeWords(select(key.valid, view.decodeEight(raw), 0),
                 target(batch + static_cast<int64_t>(i)));
  }
}

/// A rehearsal brings the keys of earlier steps, by whatever selection it finds. `held` remembers
/// which one this thread's place in the stage has, and the real run brings only those that differ.
void Streaming::fill(Val tile, const Var *held) {
  constexpr int64_t kAbsent = std::numeric_limits<int32_t>::min(), kUnknown = kAbsent + 1;
  task.when(tile < tiles.end, [&] {
    Attention::withSource(sources, tile, [&](const Attention::Source &source) {
      Val number = team.id / (team.size / shape.keys),
          key = source.keyAt(tile, shape.keys) + number;
      auto [found, isOld] = source.keys.findWithAge(row, key, source.range);
      View::Found value = source.values.find(row, key, source.range);
      Val wanted = task.truth(true);
      // Two reads of a selection may differ during a rehearsal, so one mark cannot stand for both.
      if (held && shape.copies == 2 && source.keys.isSelected()) {
        wanted = task.real;
      } else if (held) {
        Val mark = select(found.valid, select(isOld, found.place, kUnknown), kAbsent);
        wanted = select(task.real, (mark == kUnknown) | (mark != held->get()), mark != kUnknown);
        held->set(mark);
      }
      task.when(wanted, [&] {
        Val stage = stageOf(tile), to = stage.at(number, shape.rowBytes);
        copyKey(source.keys, found, to);
        if (shape.copies == 2)
          copyKey(source.values, value, to.at(shape.keys * shape.rowBytes));
        task.when(team.id % (team.size / shape.keys) == 0, [&] {
          store(select(found.valid, task.f32(0), -kInfinity),
                stage.at(shape.biasOffset).at(number, 4), f32);
        });
      });
    });
  });
  task.make<tile::CopyGroupOp>();
}

void Streaming::loadQueries() {
  int64_t chunks = a.width / 8;
  Val from = task.rowOf(a.query, row).at(band, 2 * shape.heads * a.width);
  team.each(
      8 * shape.halves * chunks,
      [&](Val i) {
        task.make<tile::CopyOp>(queries.at(i / chunks, shape.rowBytes).at(i % chunks, 16),
                                from.at(i % (shape.heads * chunks), 16), task.truth(true));
      },
      2);
}

/// Two operands of 16 columns each, from a matrix in scratch with a row for each head.
Val Streaming::leftOperand(Val matrix, int64_t stride, int64_t column) {
  Val start = matrix.at(lane % 8, stride).at(lane / 8, 16).at(2 * column);
  Val upper = task.make<tile::LoadMatrixOp>(start);
  Val lower =
      shape.halves == 2 ? task.make<tile::LoadMatrixOp>(start.at(8 * stride)) : task.i32(0, 4);
  return join({upper, lower}).pick({0, 4, 1, 5, 2, 6, 3, 7});
}

/// Combines a value for each of this thread's heads over all threads that have the head.
SmallVector<Val> Streaming::acrossWarps(ArrayRef<Val> values, Combine combine) {
  auto line = [&](int64_t half) { return exchange.at(lane / 4 + 8 * half, 4 * kWarps); };
  for (int64_t half = 0; half < shape.halves; ++half) {
    Val mine = reduceAcrossLanes(values[half], 4, combine);
    task.when(lane % 4 == 0, [&] { store(mine, line(half).at(warp, 4), f32); });
  }
  team.sync();
  return llvm::map_to_vector(llvm::seq(shape.halves), [&](int64_t half) {
    return fold(load(line(half), f32, kWarps), combine);
  });
}

/// Each warp takes eight keys at a time, so a thread has two of them for each of its heads.
SmallVector<Val> Streaming::score(Val stage) {
  SmallVector<SmallVector<Val>, 2> pairs(shape.halves);
  for (int64_t first = 0; first < shape.keys; first += 8 * kWarps) {
    // Warps without keys of their own repeat others.
    Val octet = (warp * 8 + first) % shape.keys;
    Val key = stage.at(octet + lane % 8, shape.rowBytes).at(lane / 8, 16);
    // Several chains hide the latency of `mma`.
    SmallVector<Val> chains(4, task.f32(0, 4));
    for (int64_t channel = 0; channel < a.width; channel += 32) {
      Val left = leftOperand(queries, shape.rowBytes, channel);
      Val right = task.make<tile::LoadMatrixOp>(key.at(2 * channel));
      for (int64_t step = 0; step < 2; ++step) {
        Val &chain = chains[channel / 16 % 4 + step];
        chain = task.make<tile::MmaOp>(left.slice(4 * step, 4), right.slice(2 * step, 2), chain);
      }
    }
    Val dots = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    Val bias = load(stage.at(shape.biasOffset).at(octet + lane % 4 * 2, 4), f32, 2);
    if (shape.keys < 8 * kWarps)
      bias = select(warp * 8 < shape.keys, bias, -kInfinity);
    for (int64_t half = 0; half < shape.halves; ++half)
      pairs[half].push_back(dots.slice(2 * half, 2) + bias);
  }
  return llvm::map_to_vector(pairs, [](ArrayRef<Val> list) { return join(list); });
}

/// Leaves the tile's powers in scratch, and gives the factor by which earlier sums shrink. Peaks
/// are of q . key, before the scale, and totals are of this thread's keys only.
SmallVector<Val> Streaming::exponentiate(ArrayRef<Val> scores, ArrayRef<Running> running) {
  double toPower = a.scale * std::numbers::log2e;
  SmallVector<Val> peaks =
      acrossWarps(llvm::map_to_vector(scores, [](Val z) { return fold(z, larger); }), larger);
  SmallVector<Val> decays;
  for (int64_t half = 0; half < shape.halves; ++half) {
    const Running &own = running[half];
    Val before = own.peak.get(), peak = max(before, peaks[half]);
    Val shift = select(peak == -kInfinity, 0.0, peak * -toPower);
    Val values = fastExp2(fma(scores[half], toPower, shift)), rounded = packPairs(values);
    decays.push_back(fastExp2(fma(before, toPower, shift)));
    own.peak.set(peak);
    own.total.set(fma(own.total.get(), decays.back(), fold(values, sum)));
    Val to = powers.at(lane / 4 + 8 * half, shape.powerStride).at(warp * 4 + lane % 4, 4);
    task.when(shape.keys < 8 * kWarps ? warp * 8 < shape.keys : task.truth(true), [&] {
      for (int64_t i = 0; i < rounded.lanes(); ++i)
        storeWords(rounded[i], to.at(i * 16 * kWarps));
    });
  }
  team.sync();
  return decays;
}

/// Each warp has an eighth of the channels.
void Streaming::accumulate(Val stage, ArrayRef<Val> decays, ArrayRef<Running> running) {
  SmallVector<Val> decayed(2, task.f32(0, a.width / kWarps / 4)), chains;
  for (int64_t half = 0; half < shape.halves; ++half)
    decayed[half] = running[half].sums.get() * decays[half];
  for (int64_t i = 0; i < decayed[0].lanes(); i += 2)
    chains.push_back(join({decayed[0].slice(i, 2), decayed[1].slice(i, 2)}));
  Val values = stage.at((shape.copies - 1) * shape.keys * shape.rowBytes)
                   .at(lane, shape.rowBytes)
                   .at(warp, 2 * a.width / kWarps);
  for (int64_t key = 0; key < shape.keys; key += 32) {
    Val left = leftOperand(powers, shape.powerStride, key);
    for (int64_t octet = 0; octet < std::ssize(chains); ++octet) {
      Val right = task.make<tile::LoadColumnsOp>(values.at(key * shape.rowBytes + 16 * octet));
      for (int64_t step = 0; step < 2; ++step)
        chains[octet] = task.make<tile::MmaOp>(left.slice(4 * step, 4), right.slice(2 * step, 2),
                                               chains[octet]);
    }
  }
  for (int64_t half = 0; half < shape.halves; ++half)
    running[half].sums.set(
        join(llvm::map_to_vector(chains, [&](Val chain) { return chain.slice(2 * half, 2); })));
}

void Streaming::attend(ArrayRef<Running> running) {
  // A rehearsal must leave its keys where they are.
  Val end = task.real ? select(task.real, tiles.end, min(tiles.first + 1, tiles.end)) : tiles.end;
  task.loop(tiles.first, end, 1, [&](Val tile) {
    task.make<tile::CopyGroupWaitOp>(static_cast<uint64_t>(shape.stages - 1));
    team.sync();
    accumulate(stageOf(tile), exponentiate(score(stageOf(tile)), running), running);
    task.when(tile + shape.stages < end, [&] { team.sync(); });
    fill(select(tile + shape.stages < end, tile + shape.stages, tiles.end));
  });
  task.make<tile::CopyWaitOp>();
}

void Streaming::storeResult(Val head, Val peak, Val total, Val isFirst,
                            function_ref<void(function_ref<void(Val, Val)>)> forSums) {
  Type result = elementOf(a.op->getResult(0));
  Val own = band * shape.heads + head, part = a.partial ? share : task.i32(0);
  Val factor = a.finish(task, row, own, part, peak * a.scale, total,
                        task.real ? isFirst & task.real : isFirst);
  forSums([&](Val channel, Val sums) {
    Val to = a.resultAt(task, row, own, part).at(channel, bytesOf(result, 1));
    store(roundTo(sums * factor, result), unlessRehearsing(task, to), result);
  });
}

/// A *record* is the sums of one head in one share, and then their peak and total.
void Streaming::merge(Val records) {
  constexpr int64_t kLanes = 4;
  int64_t recordBytes = 4 * a.width + 16, items = a.width / kLanes;
  double toPower = a.scale * std::numbers::log2e;
  team.each(shape.heads * items, [&](Val item) {
    Val head = item / items, channel = item % items * kLanes;
    // The floor keeps a share that saw nothing from taking infinity from infinity.
    Running all{Var(task.f32(0, kLanes)), Var(task.f32(-std::numeric_limits<float>::max())),
                Var(task.f32(0))};
    constexpr int64_t kAtOnce = 8;
    task.loop(0, sharesUsed, kAtOnce, [&](Val first) {
      SmallVector<Val> sums, peaks, totals;
      for (int64_t i = 0; i < kAtOnce; ++i) {
        Val record = records.at(min(first + i, sharesUsed - 1) * shape.heads + head, recordBytes);
        Val pair = load(record.at(4 * a.width), f32, 2);
        sums.push_back(load(record.at(channel, 4), f32, kLanes));
        peaks.push_back(select(first + i < sharesUsed, pair[0], -kInfinity));
        totals.push_back(pair[1]);
      }
      Val before = all.peak.get(), peak = max(before, fold(join(peaks), larger));
      Val decay = fastExp2((before - peak) * toPower);
      Val factors = fastExp2((join(peaks) - peak) * toPower), merged = all.sums.get() * decay;
      for (int64_t i = 0; i < kAtOnce; ++i)
        merged = fma(sums[i], factors[i], merged);
      all.sums.set(merged);
      all.total.set(fma(all.total.get(), decay, fold(join(totals) * factors, sum)));
      all.peak.set(peak);
    });
    storeResult(head, all.peak.get(), all.total.get(), task.truth(true),
                [&](auto put) { put(channel, all.sums.get()); });
  });
}

void Streaming::finish(ArrayRef<Running> running) {
  SmallVector<Val> totals = acrossWarps(
      llvm::map_to_vector(running, [](const Running &own) { return own.total.get(); }), sum);
  Val isFirst = (lane % 4 == 0) & (warp == 0);
  using Put = function_ref<void(Val, Val)>;
  auto forHeads = [&](function_ref<void(Val, Val, Val, function_ref<void(Put)>)> visit) {
    for (int64_t half = 0; half < shape.halves; ++half) {
      Val head = lane / 4 + 8 * half, sums = running[half].sums.get();
      task.when(head < shape.heads, [&] {
        visit(head, running[half].peak.get(), totals[half], [&](Put put) {
          for (int64_t i = 0; i < sums.lanes(); i += 2)
            put(warp * (a.width / kWarps) + lane % 4 * 2 + 4 * i, sums.slice(i, 2));
        });
      });
    }
  };
  auto alone = [&] {
    forHeads([&](Val head, Val peak, Val total, auto forSums) {
      storeResult(head, peak, total, isFirst, forSums);
    });
  };
  if (!sharesUsed)
    return alone();

  task.when(sharesUsed == 1, alone, [&] {
    int64_t recordBytes = 4 * a.width + 16, bandBytes = shape.shares * shape.heads * recordBytes;
    Val counter = (row - task.rowBegin()) * shape.bands + band;
    Val records = task.buffer(writing(a.tiling.temporary(shape.bands * bandBytes, true)))
                      .at(counter, bandBytes);
    forHeads([&](Val head, Val peak, Val total, auto forSums) {
      Val record = records.at(share * shape.heads + head, recordBytes);
      auto put = [&](Val channel, Val values) {
        store(values, unlessRehearsing(task, record.at(channel, 4)), f32);
      };
      forSums(put);
      task.when(isFirst, [&] { put(task.i32(a.width), join({peak, total})); });
    });
    lastToArrive(task, arrivalCounter(task, counter), sharesUsed, [&] { merge(records); });
  });
}

void Streaming::emit() {
  joinRelay(task);
  task.setGrid(shape.bands * shape.shares);
  task.nanoseconds = 3000;
  // The shares that short sequences use come first, so they are spread over the chip.
  Val perShare = blocksOfShare();
  share = task.block() / perShare;
  row = task.rowBegin() + task.block() % perShare / shape.bands;
  band = task.block() % shape.bands;
  chooseTiles();

  bool rehearsal = a.tiling.maxRows == 1 && a.tiling.choose("rehearse", {1, 0});
  SmallVector<Var> held;
  for (int64_t i = 0; i < shape.stages; ++i)
    held.emplace_back(task.i32(0));
  runRounds(task, 1, rehearsal, [&](Val) {
    task.when(sharesUsed ? share < sharesUsed : task.truth(true), [&] {
      loadQueries();
      for (int64_t i = 0; i < shape.stages; ++i)
        fill(tiles.first + i, rehearsal ? &held[i] : nullptr);
      SmallVector<Running, 2> running;
      for (int64_t half = 0; half < shape.halves; ++half)
        running.push_back(
            {Var(task.f32(0, a.width / kWarps / 4)), Var(task.f32(-kInfinity)), Var(task.f32(0))});
      attend(running);
      finish(running);
      if (rehearsal)
        team.sync();
    });
  });
}

} // namespace

bool suitsStreaming(const Attention &a) {
  if (!a.tiling.fewRows() || !a.suitsTensorCores())
    return false;
  Shape shape(a);
  return shape.stages >= 1 && a.width <= 512 && a.tiling.maxRows * shape.bands <= kArrivalCounters;
}

int64_t sharesToMergeApart(const Attention &a) {
  Shape shape(a);
  int64_t heads = largestDivisor(a.heads, 8);
  return 4 * shape.shares * heads * a.width > kMostMergedBytes ? shape.shares : 1;
}

void scheduleStreaming(const Attention &attention) { Streaming(attention).emit(); }

} // namespace tenon::backend
