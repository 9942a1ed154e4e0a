#include "compiler/backend/schedules/AttentionPortable.h"

#include <numeric>

namespace tenon::backend {
namespace portable {
namespace {

class ChannelLanes {
public:
  ChannelLanes(const Attention &a, Task &task, Val row, Val firstHead, int64_t heads)
      : a(a), task(task), team(task.team), f32(task.ops.getF32Type()),
        lanes(std::gcd(a.width, task.target.lanes)), heads(heads), chunks(a.width / lanes),
        together(task.target.gpu
                     ? 1
                     : largestDivisor(chunks, task.target.registerFloats / 2 / (lanes * heads))),
        queries(task.allocate(4 * heads * a.width)), sums(task.allocate(4 * heads * a.width)),
        weights(task.allocate(4 * heads * kTileKeys)), places(task.allocate(4 * kTileKeys)),
        state(task.allocate(16 * heads)), row(row), firstHead(firstHead),
        group(firstHead / a.heads, a.groups) {}

  void emit(Val share);

private:
  enum Field : uint8_t { kPeak, kTotal, kDecay };
  /// Stands for the place of a key that is not there.
  static constexpr int64_t kNowhere = std::numeric_limits<int32_t>::min();

  Val field(Val head, Field which) { return state.at(head, 16).at(4L * which); }
  /// Chunk `part` of the `together` that make up `bundle`.
  Val vectorOf(Val matrix, int64_t head, Val bundle, int64_t part) {
    return matrix.at(bundle, 4 * lanes * together).at(4 * (head * a.width + part * lanes));
  }
  Columns channels(Val bundle, int64_t part) {
    return adjacent(group * a.width + (Index(bundle, chunks / together) * together + part) * lanes,
                    lanes);
  }

  void score(const Attention::Source &source, Val first);
  void exponentiate();
  void accumulate(const Attention::Source &source);

  const Attention &a;
  Task &task;
  const Team &team;
  Type f32;
  /// A thread takes `together` of a head's `chunks` at a time.
  int64_t lanes, heads, chunks, together;
  Val queries, sums, weights, places, state, row, firstHead;
  Index group;
};

void ChannelLanes::score(const Attention::Source &source, Val first) {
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
          Val valuePlace = source.values.find(row, first + i, source.range).place;
          prefetchGroup(a, source.values, valuePlace, group);
          prefetchGroup(a, source.keys,
                        source.keys.find(row, first + i + kKeysAhead, source.range).place, group);
          SmallVector<Var> dots;
          for (int64_t head = 0; head < heads; ++head)
            dots.emplace_back(task.f32(0, lanes));
          task.loop(0, chunks / together, 1, [&](Val bundle) {
            for (int64_t part = 0; part < together; ++part) {
              Val values = source.keys.read(key.place, channels(bundle, part));
              for (int64_t head = 0; head < heads; ++head)
                dots[head].set(fma(load(vectorOf(queries, head, bundle, part), f32, lanes), values,
                                   dots[head].get()));
            }
          });
          record(valuePlace, [&](int64_t head) { return fold(dots[head].get(), sum) * a.scale; });
        },
        [&] { record(task.i32(kNowhere), [&](int64_t) { return task.f32(-kInfinity); }); });
  });
}

void ChannelLanes::exponentiate() {
  int64_t width = task.target.lanes;
  team.each(heads, [&](Val head) {
    auto at = [&](Val i) { return weights.at(head, 4 * kTileKeys).at(i, 4); };
    Val before = load(field(head, kPeak), f32);
    Var peaks(spread(before, width)), totals(task.f32(0, width));
    task.loop(0, kTileKeys, width,
              [&](Val i) { peaks.set(max(peaks.get(), load(at(i), f32, width))); });
    Val peak = fold(peaks.get(), larger);
    task.loop(0, kTileKeys, width, [&](Val i) {
      Val e = softmaxPower(load(at(i), f32, width), peak);
      totals.set(totals.get() + e);
      store(roundTo(e, elementOf(a.query)), at(i), f32);
    });
    Val decay = softmaxPower(before, peak);
    store(fma(load(field(head, kTotal), f32), decay, fold(totals.get(), sum)), field(head, kTotal),
          f32);
    store(peak, field(head, kPeak), f32);
    store(decay, field(head, kDecay), f32);
  });
}

void ChannelLanes::accumulate(const Attention::Source &source) {
  team.each(chunks / together, [&](Val bundle) {
    auto sumAt = [&](int64_t n) { return vectorOf(sums, n % heads, bundle, n / heads); };
    SmallVector<Var> running;
    for (int64_t n = 0; n < together * heads; ++n)
      running.emplace_back(load(sumAt(n), f32, lanes) *
                           load(field(task.i32(n % heads), kDecay), f32));
    task.loop(0, kTileKeys, 1, [&](Val i) {
      Val place = loadWords(places.at(i, 4));
      task.when(place != kNowhere, [&] {
        const Var *sum = running.begin();
        for (int64_t part = 0; part < together; ++part) {
          Val values = source.values.read(place, channels(bundle, part));
          for (int64_t head = 0; head < heads; ++head, ++sum)
            sum->set(fma(values, load(weights.at(i, 4).at(4 * head * kTileKeys), f32), sum->get()));
        }
      });
    });
    for (int64_t n = 0; n < together * heads; ++n)
      store(running[n].get(), sumAt(n), f32);
  });
}

void ChannelLanes::emit(Val share) {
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

Val softmaxPower(Val z, Val peak) {
  return select(z == -kInfinity, 0.0, compute<math::ExpOp>(z - peak));
}

void prefetchGroup(const Attention &a, const View &view, Val place, const Index &group) {
  Builder &b = place.owner();
  if (b.target.gpu)
    return;
  for (size_t plane = 0; plane < view.storage.planes.size(); ++plane) {
    int64_t bytes = view.storage.rowBytes(plane, view.width) / a.groups;
    b.make<tile::PrefetchOp>(view.address(place, plane).at(group.emit(b), bytes),
                             static_cast<uint64_t>(bytes));
  }
}

void attendByChannels(const Attention &attention, Task &task, Val row, Val firstHead, int64_t heads,
                      Val share) {
  ChannelLanes(attention, task, row, firstHead, heads).emit(share);
}

} // namespace portable

void schedulePortable(const Attention &a) {
  if (portable::suitsQueryLanes(a))
    return portable::scheduleQueryLanes(a);
  Task &task = a.tiling.add("attention", portable::kTileKeys);
  int64_t heads = portable::headsTogether(a.heads), bands = a.groups * a.heads / heads;
  task.setGrid(bands * a.shares);
  task.awaitInputs();
  // Neighbouring blocks read the same cache rows.
  portable::attendByChannels(a, task, task.rowBegin() + task.block() / (bands * a.shares),
                             task.block() % bands * heads, heads, task.block() / bands % a.shares);
}

} // namespace tenon::backend
