// The left operand of `wgmma` is 64 *queries*: the heads that share a key, for as many consecutive
// rows as fit and see the same keys. A second warpgroup takes 64 more, or, if a head is too wide
// for one's registers, half of its channels.
#include "compiler/backend/schedules/Attention.h"
#include "compiler/backend/schedules/Hopper.h"
#include "compiler/backend/schedules/Schedules.h"

#include <fmt/format.h>

#include <numbers>

namespace tenon::backend {
namespace {

constexpr int64_t kQueries = 64, kMostChannels = 256, kMostStages = 4;
/// Producer threads work in eights, on one panel's row of a key.
constexpr int64_t kKeysAtOnce = kWarpgroup / Panels::kChunks;
/// Chunks that a producer thread loads before it decodes any.
constexpr int64_t kChunksInFlight = 16;

bool isSelected(Value view) { return wholeView(view) != view; }

struct Shape {
  explicit Shape(const Attention &a)
      : selected(llvm::any_of(a.keys, isSelected)), separateValues(!llvm::equal(a.keys, a.values)),
        channelBlocks(a.tiling.fewRows() && a.width > 128
                          ? a.width / Panels::kColumns /
                                largestDivisor(a.width / Panels::kColumns, 2)
                          : 1),
        channelGroups(ceilDiv(a.width / channelBlocks, kMostChannels)),
        channels(a.width / channelBlocks / channelGroups) {
    bool oneRow = selected || a.tiling.fewRows();
    queryGroups = channelGroups == 1 && (!oneRow || a.heads > kQueries) ? 2 : 1;
    queries = queryGroups * kQueries;
    heads = largestDivisor(a.heads, queries);
    rows = oneRow ? 1 : queries / heads;
    keys = a.tiling.fewRows() ? shareKeys(a.width) : oneRow || a.width > 128 ? 64 : 128;
    consumers = queryGroups * channelGroups * kWarpgroup;
    tileBytes = Panels::bytes(keys, a.width);
    // A selection's stage ends with a word for each key, 0 or minus infinity, to add to its z.
    biasOffset = (separateValues ? 2 : 1) * tileBytes;
    stageBytes = biasOffset + (selected ? Panels::kAlignment : 0);
    int64_t room = a.tiling.target.scratchBytes - Panels::bytes(queries, a.width) - 1024;
    stages =
        std::min(room / stageBytes, a.tiling.fewRows() ? (a.width > 256 ? 1 : 3) : kMostStages);
  }

  bool selected, separateValues;
  /// With few rows there are idle cores, so blocks too may share the channels of a head.
  int64_t channelBlocks, channelGroups, channels, queryGroups, queries, heads, rows, keys,
      consumers;
  int64_t tileBytes, biasOffset, stageBytes, stages;
};

class Pipelined {
public:
  explicit Pipelined(const Attention &a)
      : a(a), shape(a), task(a.tiling.add(fmt::format("flash_{}x{}", a.groups * a.heads, a.width),
                                          shape.consumers + kWarpgroup)),
        queries{task.allocate(Panels::bytes(shape.queries, a.width), Panels::kAlignment),
                shape.queries},
        pipeline(task, shape.stages, shape.stageBytes, kWarpgroup, shape.consumers) {}

  void emit();

private:
  using Source = Attention::Source;
  /// Some rows of one sequence, and the keys that they see.
  struct Run {
    Val first, end;
    std::vector<Source> sources;
    View::Range tiles;
  };
  struct Query {
    Val row, head, real;
  };

  void forRuns(function_ref<void(const Run &)> visit);
  Query queryAt(const Run &run, Val number) const;

  void fill(const Run &run, const Source &source, const View &view, Val firstKey, Panels tile,
            bool copies);
  void produce(const Run &run, const Var &use);

  void loadQueries(const Run &run);
  void mask(const Run &run, Val tile, Val stage, ArrayRef<Query> mine, const Var &scores);
  void consume(const Run &run, const Var &use);

  const Attention &a;
  Shape shape;
  Task &task;
  Panels queries;
  Pipeline pipeline;
  Val firstRow, firstHead, share;
};

/// Of every four sums that a thread has, two are for its first query and two for its second.
Val ofQuery(Val sums, int64_t which) {
  return sums.pick(llvm::map_to_vector(llvm::seq(sums.lanes() / 2),
                                       [&](int64_t i) { return i / 2 * 4 + which * 2 + i % 2; }));
}

Val perSum(Val pair, int64_t lanes) {
  return pair.pick(llvm::map_to_vector(llvm::seq(lanes), [](int64_t i) { return i / 2 % 2; }));
}

/// The key or channel of each sum, less twice the thread's place among its four.
Val columnsOfSums(Builder &b, int64_t lanes) { return b.iota(lanes) / 4 * 8 + b.iota(lanes) % 2; }

Val fastExp2(Val powers) {
  SmallVector<Val> lanes;
  for (int64_t lane = 0; lane < powers.lanes(); ++lane)
    lanes.push_back(powers.owner().make<tile::Exp2Op>(powers[lane]));
  return join(lanes);
}

void Pipelined::forRuns(function_ref<void(const Run &)> visit) {
  auto start = [&](Val first, Val end) {
    Run run{first, end, a.sourcesOf(task, first, shape.rows == 1 ? first : end - 1, shape.keys)};
    run.tiles = a.tilesOf(run.sources, share);
    visit(run);
  };
  if (shape.rows == 1)
    start(firstRow, firstRow + 1);
  else
    forEachRun(task, firstRow, min(firstRow + shape.rows, task.rowEnd()), start);
}

Pipelined::Query Pipelined::queryAt(const Run &run, Val number) const {
  Val row = run.first + number / shape.heads;
  return {shape.rows == 1 ? run.first : min(row, run.end - 1), firstHead + number % shape.heads,
          row < run.end};
}

void Pipelined::fill(const Run &run, const Source &source, const View &view, Val firstKey,
                     Panels tile, bool copies) {
  Val thread = task.team.id % kWarpgroup, chunk = thread % Panels::kChunks;
  Val to = tile.chunkAt(thread / Panels::kChunks, chunk);
  Index channel =
      Index(firstHead / a.heads, a.groups) * a.width + Index(chunk, Panels::kChunks) * 8;
  SmallVector<View::Found> found;
  for (int64_t key = 0; key < shape.keys; key += kKeysAtOnce) {
    Val number = thread / Panels::kChunks + key;
    found.push_back(view.find(run.first, firstKey + number, source.range));
  }
  if (view.isSelected() && &view == &source.keys)
    task.when(chunk == 0, [&] {
      for (int64_t i = 0; i < std::ssize(found); ++i)
        store(select(found[i].valid, task.f32(0), -kInfinity),
              tile.start.at(thread / Panels::kChunks, 4).at(shape.biasOffset + 4 * i * kKeysAtOnce),
              task.ops.getF32Type());
    });

  // A key that is not there becomes zeros, since 0 times whatever lay there might be NaN.
  int64_t panels = a.width / Panels::kColumns, chunks = std::ssize(found) * panels;
  auto target = [&](int64_t i) {
    return to.at(i / panels * kKeysAtOnce * Panels::kRowBytes + i % panels * tile.panelBytes());
  };
  auto column = [&](int64_t i) { return channel + i % panels * Panels::kColumns; };
  for (int64_t batch = 0; batch < chunks; batch += kChunksInFlight) {
    SmallVector<View::Raw> loaded;
    for (int64_t i = batch; i < std::min(batch + kChunksInFlight, chunks); ++i) {
      auto [place, valid] = found[i / panels];
      if (copies)
        task.make<tile::CopyOp>(
            target(i), addressOf(view.address(place, 0), view.storage.element, column(i)), valid);
      else
        loaded.push_back(view.loadEight(place, column(i)));
    }
    for (int64_t i = batch; i < batch + std::ssize(loaded); ++i)
      storeWords(select(found[i / panels].valid, view.decodeEight(loaded[i - batch]), 0),
                 target(i));
  }
}

void Pipelined::produce(const Run &run, const Var &use) {
  task.loop(run.tiles.first, run.tiles.end, 1, [&](Val tile) {
    Val now = use.get(), stage = pipeline.stage(now);
    pipeline.awaitEmpty(now);
    Attention::withSource(run.sources, tile, [&](const Source &source) {
      bool copies = !source.keys.isSelected() && source.keys.storage.isPlainBf16() &&
                    source.values.storage.isPlainBf16();
      Val firstKey = source.keyAt(tile, shape.keys);
      fill(run, source, source.keys, firstKey, {stage, shape.keys}, copies);
      if (shape.separateValues)
        fill(run, source, source.values, firstKey, {stage.at(shape.tileBytes), shape.keys}, copies);
      if (copies) {
        task.make<tile::CopyArriveOp>(pipeline.fullBarrier(now));
      } else {
        task.make<tile::ProxyFenceOp>();
        task.make<tile::MbarrierArriveOp>(pipeline.fullBarrier(now));
      }
    });
    use.set(now + 1);
  });
}

void Pipelined::loadQueries(const Run &run) {
  if (shape.rows > 1)
    syncConsumers(task, shape.consumers);
  Val chunk = task.team.id % Panels::kChunks;
  for (int64_t first = 0; first < shape.queries; first += shape.consumers / Panels::kChunks) {
    Val number = task.team.id / Panels::kChunks + first;
    Query query = queryAt(run, number);
    Val from = task.rowOf(a.query, query.row).at(query.head, 2 * a.width).at(chunk, 16);
    for (int64_t panel = 0; panel < a.width / Panels::kColumns; ++panel)
      task.make<tile::CopyOp>(queries.chunkAt(number, chunk).at(panel * queries.panelBytes()),
                              from.at(panel * Panels::kRowBytes), query.real);
  }
  task.make<tile::CopyWaitOp>();
  task.make<tile::ProxyFenceOp>();
  syncConsumers(task, shape.consumers);
}

void Pipelined::mask(const Run &run, Val tile, Val stage, ArrayRef<Query> mine, const Var &scores) {
  int64_t lanes = shape.keys / 2;
  Val pair = task.team.id % 4 * 2;
  Attention::withSource(run.sources, tile, [&](const Source &source) {
    if (source.keys.isSelected()) {
      SmallVector<Val> bias;
      for (int64_t key = 0; key < shape.keys; key += 8)
        bias.append(
            2, load(stage.at(pair, 4).at(shape.biasOffset + 4 * key), task.ops.getF32Type(), 2));
      return scores.set(scores.get() + join(bias));
    }
    // The run's first and last rows bound what all of its rows see.
    Val firstKey = source.keyAt(tile, shape.keys);
    Val partly = (firstKey < source.keys.keysOf(run.end - 1).first) |
                 (firstKey + shape.keys > source.keys.keysOf(run.first).end);
    task.when(partly, [&] {
      View::Range seen[] = {source.keys.keysOf(mine[0].row), source.keys.keysOf(mine[1].row)};
      Val key = columnsOfSums(task, lanes), origin = firstKey + pair;
      Val inside = (key >= perSum(join({seen[0].first, seen[1].first}) - origin, lanes)) &
                   (key < perSum(join({seen[0].end, seen[1].end}) - origin, lanes));
      scores.set(select(inside, scores.get(), -kInfinity));
    });
  });
}

void Pipelined::consume(const Run &run, const Var &use) {
  loadQueries(run);
  Val group = task.team.id / kWarpgroup, lane = task.team.id % kWarp;
  Val queryGroup = group / shape.channelGroups,
      channelGroup =
          group % shape.channelGroups + task.block() % shape.channelBlocks * shape.channelGroups;
  Val number = queryGroup * kQueries + task.team.id / kWarp % 4 * 16 + lane / 4;
  std::array mine = {queryAt(run, number), queryAt(run, number + 8)};
  Panels myQueries{queries.start.at(queryGroup, kQueries * Panels::kRowBytes), queries.rows};

  // Peaks are of q . key, before the scale. Totals are of this thread's keys only.
  double toPower = a.scale * std::numbers::log2e;
  Var sums(task.f32(0, shape.channels / 2)), peaks(task.f32(-kInfinity, 2)), totals(task.f32(0, 2));
  auto perQuery = [](Val values, Combine combine) {
    return join({fold(ofQuery(values, 0), combine), fold(ofQuery(values, 1), combine)});
  };
  auto acrossThreads = [](Val pair, Combine combine) {
    return join({reduceAcrossLanes(pair[0], 4, combine), reduceAcrossLanes(pair[1], 4, combine)});
  };
  task.loop(run.tiles.first, run.tiles.end, 1, [&](Val tile) {
    Val now = use.get(), stage = pipeline.stage(now);
    pipeline.awaitFull(now);
    Var scores(task.f32(0, shape.keys / 2));
    multiply(task, scores, [&] {
      for (int64_t channel = 0; channel < a.width; channel += 16)
        task.make<tile::WgmmaOp>(scores, myQueries.descriptor(0, channel),
                                 Panels{stage, shape.keys}.descriptor(0, channel),
                                 task.truth(channel > 0), false);
    });
    mask(run, tile, stage, mine, scores);

    Val z = scores.get(), before = peaks.get();
    Val peak = max(before, acrossThreads(perQuery(z, larger), larger));
    Val shift = select(peak == -kInfinity, 0.0, peak * -toPower);
    Val decay = fastExp2(fma(before, toPower, shift));
    Val powers = fastExp2(fma(z, toPower, perSum(shift, z.lanes()))), rounded = packPairs(powers);
    peaks.set(peak);
    totals.set(fma(totals.get(), decay, perQuery(powers, sum)));
    sums.set(sums.get() * perSum(decay, shape.channels / 2));

    Panels values{stage.at(channelGroup, Panels::bytes(shape.keys, shape.channels))
                      .at(shape.separateValues ? shape.tileBytes : 0),
                  shape.keys};
    multiply(task, sums, [&] {
      for (int64_t key = 0; key < shape.keys; key += 16)
        task.make<tile::WgmmaOp>(sums, rounded.slice(key / 4, 4), values.descriptor(key, 0),
                                 task.truth(true), true);
    });
    pipeline.release(now);
    use.set(now + 1);
  });

  Type result = elementOf(a.op->getResult(0));
  Val total = acrossThreads(totals.get(), sum);
  for (int64_t which = 0; which < 2; ++which) {
    const Query &query = mine[which];
    task.when(query.real, [&] {
      Val factor = a.finish(task, query.row, query.head, share, peaks.get()[which] * a.scale,
                            total[which], (lane % 4 == 0) & (channelGroup == 0));
      Val values = roundTo(ofQuery(sums.get(), which) * factor, result);
      Val to = a.resultAt(task, query.row, query.head, share)
                   .at(channelGroup * shape.channels + lane % 4 * 2, bytesOf(result, 1));
      for (int64_t i = 0; i < values.lanes(); i += 2)
        store(values.slice(i, 2), to.at(bytesOf(result, 4 * i)), result);
    });
  }
}

void Pipelined::emit() {
  int64_t bands = a.groups * a.heads / shape.heads,
          perTile = bands * a.shares * shape.channelBlocks;
  task.setGrid(perTile, shape.rows);
  // Later rows see more keys, so they start first.
  Val last = ceilDiv(task.rowEnd() - task.rowBegin(), shape.rows) - 1;
  firstRow = task.rowBegin() + (last - task.block() / perTile) * shape.rows;
  firstHead = task.block() / (a.shares * shape.channelBlocks) % bands * shape.heads;
  share = task.block() / shape.channelBlocks % a.shares;
  // A narrow kernel leaves registers for the next one to start in.
  if (shape.consumers == kWarpgroup && shape.channels + shape.keys <= 160)
    task.residentBlocks = 2;
  task.team.sync();
  task.awaitInputs();

  Var use(task.i32(0));
  splitRoles(
      task, shape.consumers, [&] { forRuns([&](const Run &run) { consume(run, use); }); },
      [&] {
        forRuns([&](const Run &run) { produce(run, use); });
        task.make<tile::CopyWaitOp>();
      });
}

} // namespace

bool suitsWgmma(const Attention &a) {
  auto holdsBf16 = [&](Value view) {
    return cacheOf(view, a.tiling.symbols).getRow().getElementType().isBF16();
  };
  Shape shape(a);
  return a.tiling.target.gpu && elementOf(a.query).isBF16() && llvm::all_of(a.keys, holdsBf16) &&
         llvm::all_of(a.values, holdsBf16) && a.scale > 0 && shape.channelGroups <= 2 &&
         shape.channels % Panels::kColumns == 0 && a.width % shape.channels == 0 &&
         shape.stages >= 1;
}

void schedulePipelined(const Attention &attention) { Pipelined(attention).emit(); }

} // namespace tenon::backend
