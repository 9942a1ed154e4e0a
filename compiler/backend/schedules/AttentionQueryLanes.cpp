// Attention on a CPU, for many queries that see the same keys. Each lane has one query, so both
// products are register tiles as in a contraction, and the softmax never combines lanes.
#include "compiler/backend/schedules/AttentionPortable.h"

#include <numeric>

namespace tenon::backend::portable {
namespace {

constexpr int64_t kMostQueries = 64;
/// A register tile has this many keys or channels.
constexpr int64_t kLinesTogether = 4;

/// The rows that may share a block.
int64_t rowsTogether(const Attention &a) {
  bool selected = llvm::any_of(a.keys, [](Value view) { return wholeView(view) != view; });
  return selected || a.tiling.fewRows() ? 1 : kMostQueries / largestDivisor(a.heads, kMostQueries);
}

class QueryLanes {
public:
  explicit QueryLanes(const Attention &a)
      : a(a), task(a.tiling.add("attention")), f32(task.ops.getF32Type()), lanes(task.target.lanes),
        heads(largestDivisor(a.heads, kMostQueries)), rows(rowsTogether(a)),
        vectors(ceilDiv(rows * heads, lanes)), lineBytes(4 * lanes * vectors),
        queries(task.allocate(a.width * lineBytes)), sums(task.allocate(a.width * lineBytes)),
        weights(task.allocate(kTileKeys * lineBytes)), state(task.allocate(kFields * lineBytes)),
        decoded(task.allocate(4 * kTileKeys * a.width)), present(task.allocate(4 * kTileKeys)) {}

  void emit();

private:
  /// A query sees the keys in [`kFirstKey`, `kEndKey`).
  enum Field : uint8_t { kPeak, kTotal, kDecay, kFirstKey, kEndKey, kFields };

  /// Consecutive rows of one sequence.
  struct Run {
    Val first, end;
  };

  /// A *line* has a word for each query.
  Val wordOf(Val lines, Val line, Val query) { return lines.at(line, lineBytes).at(query, 4); }
  Val field(Field which, Val query) { return state.at(which * lineBytes).at(query, 4); }
  /// Spare lanes repeat the last row.
  Val rowOf(const Run &run, Val query) { return min(run.first + query / heads, run.end - 1); }
  void eachVector(function_ref<void(Val query)> body) {
    task.loop(0, vectors * lanes, lanes, body);
  }

  /// The sum over k of line k of `lines` times `decoded[line * lineStride + k * depthStride]`.
  struct Product {
    Val lines;
    Operand depth;
    int64_t lineStride, depthStride;
  };
  /// Sets the first `count` lines of `result`, in whole register tiles, to `start` plus a product.
  void multiply(Val result, Operand count, const Product &product,
                function_ref<Val(Val line, Val query)> start);

  void loadQueries(const Run &run);
  void decode(const Run &run, const View &view, const View::Range &range, Val first, Val count);
  void exponentiate(Val first, Val count);
  void attendTo(const Run &run, const Attention::Source &source, bool separateValues, Val first);
  void storeResults(const Run &run);
  void attend(const Run &run);

  const Attention &a;
  Task &task;
  Type f32;
  int64_t lanes, heads, rows, vectors, lineBytes;
  Val queries, sums, weights, state, decoded, present, firstHead, share;
};

void QueryLanes::multiply(Val result, Operand count, const Product &product,
                          function_ref<Val(Val, Val)> start) {
  int64_t down = count.value ? kLinesTogether : std::gcd(count.integer, kLinesTogether);
  int64_t across = largestDivisor(vectors, task.target.registerFloats / 2 / (lanes * down));
  task.loop(0, vectors * lanes, across * lanes, [&](Val query) {
    task.loop(0, count, down, [&](Val line) {
      SmallVector<Var> running;
      for (int64_t n = 0; n < down * across; ++n)
        running.emplace_back(start(line + n / across, query + n % across * lanes));
      task.loop(0, product.depth, 1, [&](Val k) {
        Val scalars = decoded.at(line, 4 * product.lineStride).at(k, 4 * product.depthStride);
        for (int64_t n = 0; n < down * across; ++n)
          running[n].set(
              fma(load(wordOf(product.lines, k, query).at(n % across * lanes * 4), f32, lanes),
                  load(scalars.at(n / across * product.lineStride * 4), f32), running[n].get()));
      });
      for (int64_t n = 0; n < down * across; ++n)
        store(running[n].get(),
              wordOf(result, line, query).at(n / across * lineBytes + n % across * lanes * 4), f32);
    });
  });
}

void QueryLanes::loadQueries(const Run &run) {
  Type element = elementOf(a.query);
  task.loop(0, vectors * lanes, 1, [&](Val query) {
    Val from = task.rowOf(a.query, rowOf(run, query))
                   .at(firstHead + query % heads, bytesOf(element, a.width));
    task.loop(0, a.width, 1, [&](Val channel) {
      store(load(from.at(channel, bytesOf(element, 1)), element), wordOf(queries, channel, query),
            f32);
    });
  });
  eachVector([&](Val query) {
    store(task.f32(-kInfinity, lanes), field(kPeak, query), f32);
    store(task.f32(0, lanes), field(kTotal, query), f32);
    task.loop(0, a.width, 1,
              [&](Val channel) { store(task.f32(0, lanes), wordOf(sums, channel, query), f32); });
  });
}

void QueryLanes::decode(const Run &run, const View &view, const View::Range &range, Val first,
                        Val count) {
  int64_t chunk = std::gcd(a.width, lanes);
  Index group(firstHead / a.heads, a.groups);
  task.loop(0, count, 1, [&](Val i) {
    View::Found key = view.find(run.first, first + i, range);
    prefetchGroup(a, view, view.find(run.first, first + i + kTileKeys, range).place, group);
    storeWords(select(key.valid, 1, 0), present.at(i, 4));
    task.loop(0, a.width / chunk, 1, [&](Val number) {
      Val values = view.read(
          key.place, adjacent(group * a.width + Index(number, a.width / chunk) * chunk, chunk));
      // A key that is not there becomes zeros, since 0 times whatever lay there might be NaN.
      store(select(key.valid, values, 0.0), decoded.at(i, 4 * a.width).at(number, 4 * chunk), f32);
    });
  });
}

void QueryLanes::exponentiate(Val first, Val count) {
  eachVector([&](Val query) {
    Val before = load(field(kPeak, query), f32, lanes);
    Val firstSeen = loadWords(field(kFirstKey, query), lanes);
    Val endSeen = loadWords(field(kEndKey, query), lanes);
    Var peak(before), total(task.f32(0, lanes));
    task.loop(0, count, 1, [&](Val i) {
      Val key = select(loadWords(present.at(i, 4)) != 0, first + i, -1);
      Val z = select((key >= firstSeen) & (key < endSeen),
                     load(wordOf(weights, i, query), f32, lanes) * a.scale, -kInfinity);
      store(z, wordOf(weights, i, query), f32);
      peak.set(select(z > peak.get(), z, peak.get()));
    });
    task.loop(0, count, 1, [&](Val i) {
      Val e = softmaxPower(load(wordOf(weights, i, query), f32, lanes), peak.get());
      total.set(total.get() + e);
      store(roundTo(e, elementOf(a.query)), wordOf(weights, i, query), f32);
    });
    Val decay = softmaxPower(before, peak.get());
    store(fma(load(field(kTotal, query), f32, lanes), decay, total.get()), field(kTotal, query),
          f32);
    store(peak.get(), field(kPeak, query), f32);
    store(decay, field(kDecay, query), f32);
  });
}

void QueryLanes::attendTo(const Run &run, const Attention::Source &source, bool separateValues,
                          Val first) {
  Val count = ceilDiv(min(source.range.end - first, kTileKeys), kLinesTogether) * kLinesTogether;
  task.loop(0, vectors * lanes, 1, [&](Val query) {
    View::Range seen = source.keys.keysOf(rowOf(run, query));
    storeWords(seen.first, field(kFirstKey, query));
    storeWords(seen.end, field(kEndKey, query));
  });
  decode(run, source.keys, source.range, first, count);
  multiply(weights, count, {queries, a.width, a.width, 1},
           [&](Val, Val) { return task.f32(0, lanes); });
  exponentiate(first, count);
  if (separateValues)
    decode(run, source.values, source.range, first, count);
  multiply(sums, a.width, {weights, count, 1, a.width}, [&](Val channel, Val query) {
    return load(wordOf(sums, channel, query), f32, lanes) * load(field(kDecay, query), f32, lanes);
  });
}

void QueryLanes::storeResults(const Run &run) {
  Type result = elementOf(a.op->getResult(0));
  int64_t chunk = std::gcd(a.width, lanes);
  task.loop(0, (run.end - run.first) * heads, 1, [&](Val query) {
    Val row = rowOf(run, query), head = firstHead + query % heads;
    Val factor = a.finish(task, row, head, share, load(field(kPeak, query), f32),
                          load(field(kTotal, query), f32), task.truth(true));
    task.loop(0, a.width, chunk, [&](Val channel) {
      SmallVector<Val> values;
      for (int64_t i = 0; i < chunk; ++i)
        values.push_back(load(wordOf(sums, channel, query).at(i * lineBytes), f32));
      store(roundTo(join(values) * factor, result),
            a.resultAt(task, row, head, share).at(channel, bytesOf(result, 1)), result);
    });
  });
}

void QueryLanes::attend(const Run &run) {
  loadQueries(run);
  auto sources = a.sourcesOf(task, run.first, run.end - 1, kTileKeys);
  View::Range tiles = a.tilesOf(sources, share);
  task.loop(tiles.first, tiles.end, 1, [&](Val tile) {
    Attention::withSource(sources, tile, [&](const Attention::Source &source) {
      attendTo(run, source, !llvm::equal(a.keys, a.values), source.keyAt(tile, kTileKeys));
    });
  });
  storeResults(run);
}

void QueryLanes::emit() {
  int64_t bands = a.groups * a.heads / heads;
  task.setGrid(bands * a.shares, rows);
  firstHead = task.block() % bands * heads;
  share = task.block() / bands % a.shares;
  Val first = task.rowBegin() + task.block() / (bands * a.shares) * rows;
  if (rows == 1)
    return attend({first, first + 1});
  forEachRun(task, first, min(first + rows, task.rowEnd()), [&](Val begin, Val end) {
    // In a large batch a sequence may have one row, which would leave most lanes empty.
    auto rowByRow = [&] {
      int64_t together = headsTogether(heads);
      task.loop(begin, end, 1, [&](Val row) {
        task.loop(0, heads, together, [&](Val head) {
          attendByChannels(a, task, row, firstHead + head, together, share);
        });
      });
    };
    task.when((end - begin) * heads >= lanes, [&] { attend({begin, end}); }, rowByRow);
  });
}

} // namespace

bool suitsQueryLanes(const Attention &a) {
  const Target &target = a.tiling.target;
  return !target.gpu && rowsTogether(a) * largestDivisor(a.heads, kMostQueries) >= target.lanes;
}

void scheduleQueryLanes(const Attention &attention) { QueryLanes(attention).emit(); }

} // namespace tenon::backend::portable
