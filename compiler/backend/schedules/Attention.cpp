#include "compiler/backend/schedules/Attention.h"

#include "compiler/backend/schedules/Schedules.h"

#include <llvm/ADT/TypeSwitch.h>

#include <numeric>

namespace tenon::backend {

Attention::Attention(Tiling &tiling, Operation *op)
    : tiling(tiling), op(op), partial(isa<PartialAttentionOp>(op)) {
  llvm::TypeSwitch<Operation *>(op).Case<AttentionOp, PartialAttentionOp>([&](auto typed) {
    query = typed.getQuery();
    keys = typed.getKeys();
    values = typed.getValues();
    scale = typed.getScale().convertToDouble();
  });
  if (!partial)
    sink = cast<AttentionOp>(op).getSink();
  ArrayRef<int64_t> shape = cast<ShapedType>(query.getType()).getShape();
  groups = cacheOf(keys.front(), tiling.symbols).getRow().getDimSize(0);
  heads = shape[1] / groups;
  width = shape[2];
  shares = widthOf(op->getResult(0)) / widthOf(query);
}

std::vector<Attention::Source> Attention::sourcesOf(Task &task, Val firstRow, Val lastRow,
                                                    int64_t tileKeys) const {
  std::vector<Source> sources;
  Val tiles = task.i32(0);
  for (auto [keyView, valueView] : llvm::zip_equal(keys, values)) {
    View view(task, keyView);
    View::Range range{view.keysOf(firstRow).first, view.keysOf(lastRow).end};
    Val end = tiles + ceilDiv(range.end - range.first, tileKeys);
    sources.push_back({view, View(task, valueView), range, std::exchange(tiles, end), end});
  }
  return sources;
}

void Attention::withSource(ArrayRef<Source> sources, Val tile,
                           function_ref<void(const Source &)> visit) {
  if (sources.size() == 1)
    return visit(sources.front());
  tile.owner().when(
      tile < sources.front().endTile, [&] { visit(sources.front()); },
      [&] { withSource(sources.drop_front(), tile, visit); });
}

View::Range Attention::tilesOf(ArrayRef<Source> sources, Val share) const {
  Val tiles = sources.back().endTile, each = ceilDiv(tiles, shares);
  if (shares == 1)
    return {share.owner().i32(0), tiles};
  return {min(share * each, tiles), min((share + 1) * each, tiles)};
}

Val Attention::finish(Task &task, Val row, Val head, Val share, Val peak, Val total,
                      Val stores) const {
  if (partial) {
    task.when(stores, [&] {
      for (auto [result, value] : llvm::zip(op->getResults().drop_front(), std::array{peak, total}))
        store(value, task.rowOf(result, row, true).at(head * shares + share, 4), value.type());
    });
    return task.f32(1);
  }
  Val all = total;
  if (sink)
    all = all + compute<math::ExpOp>(readTable(task, sink, {Index(head, groups * heads)}) - peak);
  return select(total == 0, 0.0, 1.0 / all);
}

Val Attention::resultAt(Task &task, Val row, Val head, Val share) const {
  Value result = op->getResult(0);
  return task.rowOf(result, row, true).at(head * shares + share, bytesOf(elementOf(result), width));
}

namespace {

constexpr int64_t kTileKeys = 64;

/// A block has one row and a few heads, which share the work of decoding each key.
class Portable {
public:
  explicit Portable(const Attention &a)
      : a(a), task(a.tiling.add("attention", kTileKeys)), team(task.team),
        f32(task.ops.getF32Type()), lanes(std::gcd(a.width, task.target.lanes)),
        heads(largestDivisor(a.heads, 8)), queries(task.allocate(4 * heads * a.width)),
        sums(task.allocate(4 * heads * a.width)), weights(task.allocate(4 * heads * kTileKeys)),
        places(task.allocate(4 * kTileKeys)), state(task.allocate(16 * heads)) {}

  void emit();

private:
  enum Field : uint8_t { kPeak, kTotal, kDecay };
  /// Stands for the place of a key that is not there.
  static constexpr int64_t kNowhere = std::numeric_limits<int32_t>::min();

  Val field(Val head, Field which) { return state.at(head, 16).at(4L * which); }
  Val vectorOf(Val matrix, int64_t head, Val chunk) {
    return matrix.at(chunk, 4 * lanes).at(4 * head * a.width);
  }
  Columns channels(Val chunk) {
    return adjacent(group * a.width + Index(chunk, a.width / lanes) * lanes, lanes);
  }

  void score(const Attention::Source &source, Val first);
  void exponentiate();
  void accumulate(const Attention::Source &source);

  const Attention &a;
  Task &task;
  const Team &team;
  Type f32;
  int64_t lanes, heads;
  Val queries, sums, weights, places, state, row;
  Index group;
};

void Portable::score(const Attention::Source &source, Val first) {
  team.each(kTileKeys, [&](Val i) {
    auto record = [&](Val place, function_ref<Val(int64_t)> z) {
      storeWords(place, places.at(i, 4));
      for (int64_t head = 0; head < heads; ++head)
        store(z(head), weights.at(i, 4).at(4 * head * kTileKeys), f32);
    };
    View::Found key = source.keys.find(row, first + i, source.range);
    task.when(
        key.valid,
        [&] {
          SmallVector<Var> dots;
          for (int64_t head = 0; head < heads; ++head)
            dots.emplace_back(task.f32(0, lanes));
          task.loop(0, a.width / lanes, 1, [&](Val chunk) {
            Val values = source.keys.read(key.place, channels(chunk));
            for (int64_t head = 0; head < heads; ++head)
              dots[head].set(
                  fma(load(vectorOf(queries, head, chunk), f32, lanes), values, dots[head].get()));
          });
          record(source.values.find(row, first + i, source.range).place,
                 [&](int64_t head) { return fold(dots[head].get(), sum) * a.scale; });
        },
        [&] { record(task.i32(kNowhere), [&](int64_t) { return task.f32(-kInfinity); }); });
  });
}

void Portable::exponentiate() {
  int64_t width = task.target.lanes;
  team.each(heads, [&](Val head) {
    auto at = [&](Val i) { return weights.at(head, 4 * kTileKeys).at(i, 4); };
    Val before = load(field(head, kPeak), f32);
    Var peaks(spread(before, width)), totals(task.f32(0, width));
    task.loop(0, kTileKeys, width,
              [&](Val i) { peaks.set(max(peaks.get(), load(at(i), f32, width))); });
    Val peak = fold(peaks.get(), larger);
    auto power = [&](Val z) {
      return select(z == -kInfinity, 0.0, compute<math::ExpOp>(z - peak));
    };
    task.loop(0, kTileKeys, width, [&](Val i) {
      Val e = power(load(at(i), f32, width));
      totals.set(totals.get() + e);
      store(roundTo(e, elementOf(a.query)), at(i), f32);
    });
    Val decay = power(before);
    store(fma(load(field(head, kTotal), f32), decay, fold(totals.get(), sum)), field(head, kTotal),
          f32);
    store(peak, field(head, kPeak), f32);
    store(decay, field(head, kDecay), f32);
  });
}

void Portable::accumulate(const Attention::Source &source) {
  team.each(a.width / lanes, [&](Val chunk) {
    SmallVector<Var> running;
    for (int64_t head = 0; head < heads; ++head)
      running.emplace_back(load(vectorOf(sums, head, chunk), f32, lanes) *
                           load(field(task.i32(head), kDecay), f32));
    task.loop(0, kTileKeys, 1, [&](Val i) {
      Val place = loadWords(places.at(i, 4));
      task.when(place != kNowhere, [&] {
        Val values = source.values.read(place, channels(chunk));
        for (int64_t head = 0; head < heads; ++head)
          running[head].set(fma(values, load(weights.at(i, 4).at(4 * head * kTileKeys), f32),
                                running[head].get()));
      });
    });
    for (int64_t head = 0; head < heads; ++head)
      store(running[head].get(), vectorOf(sums, head, chunk), f32);
  });
}

void Portable::emit() {
  int64_t bands = a.groups * a.heads / heads, chunks = a.width / lanes;
  task.setGrid(bands * a.shares);
  task.awaitInputs();
  row = task.rowBegin() + task.block() / (bands * a.shares);
  Val share = task.block() % a.shares, firstHead = task.block() / a.shares % bands * heads;
  group = Index(firstHead / a.heads, a.groups);

  Type element = elementOf(a.query);
  team.each(heads * chunks, [&](Val i) {
    Val from = task.rowOf(a.query, row).at(firstHead * chunks + i, bytesOf(element, lanes));
    store(load(from, element, lanes), queries.at(i, 4 * lanes), f32);
    store(task.f32(0, lanes), sums.at(i, 4 * lanes), f32);
  });
  team.each(heads, [&](Val head) {
    store(join({task.f32(-kInfinity), task.f32(0)}), field(head, kPeak), f32);
  });
  team.sync();

  auto sources = a.sourcesOf(task, row, row, kTileKeys);
  View::Range tiles = a.tilesOf(sources, share);
  task.loop(tiles.first, tiles.end, 1, [&](Val tile) {
    Attention::withSource(sources, tile,
                          [&](auto &source) { score(source, source.keyAt(tile, kTileKeys)); });
    team.sync();
    exponentiate();
    team.sync();
    Attention::withSource(sources, tile, [&](auto &source) { accumulate(source); });
    team.sync();
  });

  Type result = elementOf(a.op->getResult(0));
  team.each(heads * chunks, [&](Val i) {
    Val head = i / chunks, chunk = i % chunks;
    Val factor = a.finish(task, row, firstHead + head, share, load(field(head, kPeak), f32),
                          load(field(head, kTotal), f32), chunk == 0);
    store(roundTo(load(sums.at(i, 4 * lanes), f32, lanes) * factor, result),
          a.resultAt(task, row, firstHead + head, share).at(chunk, bytesOf(result, lanes)), result);
  });
}

} // namespace

void scheduleAttention(Tiling &tiling, Operation *op) {
  Attention attention(tiling, op);
  if (suitsWgmma(attention))
    schedulePipelined(attention);
  else
    Portable(attention).emit();
}

} // namespace tenon::backend
