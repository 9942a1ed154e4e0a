#include "compiler/backend/schedules/Flash.h"

#include <format>

#include <numbers>

namespace tenon::backend {
namespace {

/// A warp passes its results through scratch, one panel of its queries at a time.
constexpr int64_t kWarpQueries = 16, kStagingBytes = kWarpQueries * Panels::kRowBytes;

Val ofQuery(Val sums, int64_t which) {
  return sums.pick(llvm::map_to_vector(llvm::seq(sums.lanes() / 2),
                                       [&](int64_t i) { return i / 2 * 4 + which * 2 + i % 2; }));
}

Val perQuery(Val sums, Combine combine) {
  return join({fold(ofQuery(sums, 0), combine), fold(ofQuery(sums, 1), combine)});
}

/// Four threads share a query.
Val acrossThreads(Val pair, Combine combine) {
  return join({reduceAcrossLanes(pair[0], 4, combine), reduceAcrossLanes(pair[1], 4, combine)});
}

} // namespace

Val perSum(Val pair, int64_t lanes) {
  return pair.pick(llvm::map_to_vector(llvm::seq(lanes), [](int64_t i) { return i / 2 % 2; }));
}

FlashShape::FlashShape(const Attention &a)
    : wide(a.width > kGroupChannels), separateValues(!llvm::equal(a.keys, a.values)) {
  auto anyView = [&](function_ref<bool(Value)> holds) {
    return llvm::any_of(a.keys, holds) || llvm::any_of(a.values, holds);
  };
  auto cache = [&](Value view) { return cacheOf(view, a.tiling.symbols); };
  selected = anyView([](Value view) { return wholeView(view) != view; });
  decodes = selected || anyView([&](Value view) {
              return !Storage(cache(view), a.tiling.symbols).isPlainBf16();
            });
  keys = decodes || a.width > 128 ? 64 : 128;
  consecutive = !decodes &&
                !anyView([&](Value view) { return !keepsTogether(view, keys, a.tiling.symbols); });

  // A narrow head leaves the tensor cores little to do for each exponential, so a third warpgroup
  // helps, if the loader can spare the registers.
  groups = wide || (selected && a.heads <= kGroupQueries) || (decodes && a.width > 192) ? 1 : 2;
  if (a.width == Panels::kColumns && consecutive)
    groups = a.tiling.choose("query_groups", {3, 2});
  heads = largestDivisor(a.heads, groups * kGroupQueries);
  rows = selected ? 1 : groups * kGroupQueries / heads;
  summers = wide ? 2 : groups;

  queryBytes = Panels::bytes(groups * kGroupQueries, a.width);
  tileBytes = Panels::bytes(keys, a.width);
  constexpr int64_t kMargin = 3072, kEnoughStages = 4, kMostStages = 8;
  int64_t room = a.tiling.target.scratchBytes - kMargin - 4 * summers * kStagingBytes -
                 (wide ? 2 * Panels::bytes(kGroupQueries, keys) : 0);
  queryStages = room >= 2 * queryBytes + kEnoughStages * tileBytes ? 2 : 1;
  tileStages = std::min((room - queryStages * queryBytes) / tileBytes, kMostStages);
}

Flash::Flash(const Attention &a, const FlashShape &shape, int64_t warpgroups, int64_t scorers,
             int64_t readers)
    : a(a), shape(shape), task(a.tiling.add(std::format("flash_{}x{}", a.groups * a.heads, a.width),
                                            (warpgroups + 1) * kWarpgroup)),
      queryMemory(task.allocate(shape.queryStages * shape.queryBytes, Panels::kAlignment)),
      tileMemory(task.allocate(shape.tileStages * shape.tileBytes, Panels::kAlignment)),
      staging(task.allocate(4 * shape.summers * kStagingBytes, Panels::kAlignment)),
      biases(task.allocate(shape.selected ? 4 * shape.keys * shape.tileStages : 0)),
      queries(task, shape.queryStages, kWarpgroup, scorers),
      tiles(task, shape.tileStages, kWarpgroup, readers) {
  task.setGrid(task.target.cores, 1, 0, 1);
}

void Flash::run(ArrayRef<Role> roles, int64_t loaderRegisters) {
  auto load = [&] {
    forEachRun([&](const Run &run) { loadKeys(*this, run, [&] { loadQueries(run); }); });
    task.make<tile::CopyWaitOp>();
  };
  SmallVector<Role> all(roles);
  all.push_back({1, loaderRegisters, load});
  task.team.sync();
  task.awaitInputs();
  runRoles(task, all);
}

/// Later rows see more keys, so they come first.
std::pair<Val, Val> Flash::firstRowAndHead(Val item) const {
  int64_t bands = a.groups * a.heads / shape.heads;
  Val last = ceilDiv(task.rowEnd() - task.rowBegin(), shape.rows) - 1;
  return {task.rowBegin() + max(last - item / bands, 0) * shape.rows, item % bands * shape.heads};
}

void Flash::forEachRun(function_ref<void(const Run &)> visit) {
  int64_t cores = task.target.cores;
  Val items =
      ceilDiv(task.rowEnd() - task.rowBegin(), shape.rows) * (a.groups * a.heads / shape.heads);
  // Dealing them out back and forth gives every block about the same number of keys.
  auto itemOf = [&](Val round) {
    return round * cores + select(round % 2 == 0, task.block(), cores - 1 - task.block());
  };
  task.loop(0, ceilDiv(items, cores), 1, [&](Val round) {
    task.when(itemOf(round) < items, [&] {
      auto [row, head] = firstRowAndHead(itemOf(round));
      nextItem = itemOf(round + 1);
      auto start = [&](Val first, Val end) {
        Val last = shape.rows == 1 ? first : end - 1;
        visit({first, end, head, a.sourcesOf(task, first, last, shape.keys)});
      };
      if (shape.rows == 1)
        start(row, row + 1);
      else
        backend::forEachRun(task, row, min(row + shape.rows, task.rowEnd()), start);
    });
  });
}

Flash::Query Flash::queryAt(const Run &run, Val number) const {
  if (shape.heads == shape.groups * kGroupQueries)
    return {run.first, run.firstHead + number, task.truth(true)};
  Val row = run.first + number / shape.heads;
  return {shape.rows == 1 ? run.first : min(row, run.end - 1), run.firstHead + number % shape.heads,
          row < run.end};
}

Panels Flash::queriesIn(Val stage) const {
  return {queryMemory.at(stage, shape.queryBytes), shape.groups * kGroupQueries};
}

Panels Flash::tileIn(Val stage) const {
  return {tileMemory.at(stage, shape.tileBytes), shape.keys};
}

void Flash::loadQueries(const Run &run) {
  // With one stage, the copies of the next item will be waited for, so they should hit in L2.
  if (shape.queryStages == 1)
    task.when(task.team.id < shape.rows * shape.heads, [&] {
      auto [first, head] = firstRowAndHead(nextItem);
      Val row = min(first + task.team.id / shape.heads, task.rowEnd() - 1);
      task.make<tile::PrefetchOp>(
          task.rowOf(a.query, row).at(head + task.team.id % shape.heads, 2 * a.width),
          static_cast<uint64_t>(2 * a.width));
    });

  Val stage = queries.awaitEmpty(), chunk = task.team.id % Panels::kChunks;
  Panels to = queriesIn(stage);
  task.loop(task.team.id / Panels::kChunks, to.rows, kWarpgroup / Panels::kChunks, [&](Val number) {
    Query query = queryAt(run, number);
    Val from = task.rowOf(a.query, query.row).at(query.head, 2 * a.width).at(chunk, 16);
    for (int64_t panel = 0; panel < a.width / Panels::kColumns; ++panel)
      task.make<tile::CopyOp>(to.chunkAt(number, chunk).at(panel * to.panelBytes()),
                              from.at(panel * Panels::kRowBytes), query.real);
  });
  queries.publishCopies(stage);
}

void Flash::startScores(const Var &scores, Val queryStage, Val group, Val stage) {
  Panels mine = queriesIn(queryStage);
  mine.start = mine.start.at(group, kGroupQueries * Panels::kRowBytes);
  task.make<tile::WgmmaBeginOp>(scores);
  for (int64_t channel = 0; channel < a.width; channel += 16)
    task.make<tile::WgmmaOp>(scores, mine.descriptor(0, channel),
                             tileIn(stage).descriptor(0, channel), task.truth(channel > 0), false);
  task.make<tile::WgmmaCommitOp>();
}

void Flash::storeResults(const Run &run, Val firstQuery, Val channel, Val sums, Val factors) {
  constexpr int64_t kQueriesAtOnce = kWarp / Panels::kChunks;
  // The shuffle keeps all these addresses from being computed once and then spilled.
  Val id = fromLane(task.team.id, task.team.id % kWarp);
  Val warp = id / kWarp, lane = id % kWarp, chunk = lane % Panels::kChunks;
  Panels mine{staging.at(warp, kStagingBytes), kWarpQueries};
  for (int64_t first = 0; first < 2 * sums.lanes(); first += Panels::kColumns) {
    for (int64_t column = 0; column < Panels::kColumns; column += 16)
      task.make<tile::StoreRowsOp>(
          mine.chunkAt(lane % 16, lane / 16 + column / 8),
          packPairs(sums.slice((first + column) / 2, 8) * perSum(factors, 8)));
    task.make<tile::SyncWarpOp>();
    for (int64_t i = 0; i < kWarpQueries; i += kQueriesAtOnce) {
      Val number = lane / Panels::kChunks + i, words = loadWords(mine.chunkAt(number, chunk), 4);
      Query query = queryAt(run, firstQuery + warp % 4 * kWarpQueries + number);
      Val to = a.resultAt(task, query.row, query.head, task.i32(0)).at(channel + chunk * 8, 2);
      task.when(query.real, [&] { storeWords(words, to.at(2 * first)); });
    }
    task.make<tile::SyncWarpOp>();
  }
}

Softmax::Softmax(Flash &flash, const Flash::Run &run, Val firstQuery)
    : flash(flash), run(run), task(flash.task),
      number(firstQuery + task.team.id / kWarp % 4 * kWarpQueries + task.team.id % kWarp / 4),
      peaks(task.f32(-kInfinity, 2)), totals(task.f32(0, 2)) {
  for (int64_t which = 0; which < 2; ++which)
    sinks.at(which) = flash.a.sinkOf(task, flash.queryAt(run, number + 8 * which).head);
  for (const Attention::Source &source : run.sources)
    common.push_back({source.keys.keysOf(run.end - 1).first, source.keys.keysOf(run.first).end});
}

void Softmax::mask(const Var &scores, Val tile, Val stage) {
  int64_t keys = flash.shape.keys, lanes = keys / 2;
  Val pair = task.team.id % 4 * 2;
  Attention::withSource(run.sources, tile, [&](const Attention::Source &source) {
    if (source.keys.isSelected()) {
      SmallVector<Val> bias;
      for (int64_t key = 0; key < keys; key += 8)
        bias.append(2, load(flash.biasIn(stage).at(pair, 4).at(4 * key), task.ops.getF32Type(), 2));
      return scores.set(scores.get() + join(bias));
    }
    Val firstKey = source.keyAt(tile, keys);
    const View::Range &all = common[&source - run.sources.data()];
    task.when((firstKey < all.first) | (firstKey + keys > all.end), [&] {
      std::array seen = {source.keys.keysOf(flash.queryAt(run, number).row),
                         source.keys.keysOf(flash.queryAt(run, number + 8).row)};
      Val key = task.iota(lanes) / 4 * 8 + task.iota(lanes) % 2, origin = firstKey + pair;
      Val inside = key < perSum(join({seen[0].end, seen[1].end}) - origin, lanes);
      if (source.keys.window)
        inside = inside & (key >= perSum(join({seen[0].first, seen[1].first}) - origin, lanes));
      scores.set(select(inside, scores.get(), -kInfinity));
    });
  });
}

Val Softmax::weigh(const Var &scores) {
  double toPower = flash.a.scale * std::numbers::log2e;
  Val z = scores.get(), before = peaks.get();
  Val peak = max(before, acrossThreads(perQuery(z, larger), larger));
  // A peak that is a little stale does no harm, and saves rescaling all those sums.
  constexpr double kMostLag = 8;
  if (flash.shape.wide)
    peak = select((peak - before) * toPower > kMostLag, peak, before);
  Val shift = select(peak == -kInfinity, 0.0, peak * -toPower);
  Val decay = fastExp2(fma(before, toPower, shift));
  if (flash.shape.wide)
    decay = select(peak == before, 1.0, decay);
  Val weights = fastExp2(fma(z, toPower, perSum(shift, z.lanes())));
  peaks.set(peak);
  totals.set(fma(totals.get(), decay, perQuery(weights, sum)));
  scores.set(weights);
  return decay;
}

Val Softmax::finish() {
  Val total = acrossThreads(totals.get(), sum);
  SmallVector<Val> factors;
  for (int64_t which = 0; which < 2; ++which) {
    Flash::Query query = flash.queryAt(run, number + 8 * which);
    factors.push_back(flash.a.finish(task, query.row, query.head, task.i32(0),
                                     peaks.get()[which] * flash.a.scale, total[which], query.real,
                                     sinks.at(which)));
  }
  return join(factors);
}

bool suitsFlash(const Attention &a) {
  if (a.tiling.fewRows() || !a.suitsTensorCores())
    return false;
  int64_t halves = ceilDiv(a.width, kGroupChannels);
  return halves <= 2 && a.width % (halves * Panels::kColumns) == 0;
}

void scheduleFlash(const Attention &attention) {
  FlashShape shape(attention);
  (shape.wide ? scheduleWideFlash : scheduleNarrowFlash)(attention, shape);
}

} // namespace tenon::backend
