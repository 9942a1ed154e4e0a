// A sum over channels may take them in any order, so each thread's share of the left operand is
// a quarter of a key, just as it lies in the cache, and the queries are stored to match.
//
// A block first tries FP8, if the keys' format suits it. If a query or a key turns out not to be
// exact in FP8, the block scores its share again in bfloat16.
#include "compiler/backend/schedules/Cut.h"
#include "compiler/backend/schedules/Hopper.h"
#include "compiler/backend/schedules/Scores.h"
#include "compiler/backend/schedules/ScoresFp8.h"
#include "compiler/import/Pages.h"

#include <numeric>

namespace tenon::backend {
namespace {

constexpr int64_t kGroupKeys = 64, kMostQueries = 256, kQuad = 4;
/// With many rows, a block has enough keys to be worth loading the queries for.
constexpr int64_t kFewestKeys = 2048;

/// Which head of which row each column of the right operand is. A thread gets the products of two
/// columns in each eight, its *slots*. With enough rows those are whole rows, so that no sum
/// crosses threads.
struct Layout {
  Layout(int64_t heads, int64_t mostRows)
      : heads(heads), sharers(mostRows >= kQuad ? 1
                              : mostRows >= 2   ? 2
                                                : kQuad),
        share(roundUp(ceilDiv(heads, sharers), 4)), bands(std::max<int64_t>(mostRows / kQuad, 1)) {}

  int64_t rows() const { return bands * kQuad / sharers; }
  int64_t slots() const { return bands * share; }
  int64_t columns() const { return kQuad * slots(); }
  Val rowOf(Val quarter, Val band) const { return band * (kQuad / sharers) + quarter / sharers; }
  Val firstHead(Val quarter) const { return quarter % sharers * share; }

  int64_t heads;
  /// The threads that a row is spread over, the heads that each has of it, and the rows it has.
  int64_t sharers, share, bands;
};

int64_t mostRows(const Tiling &tiling, IndexScoresOp op) {
  // Rows can share a pass over the keys unless each has its own candidates.
  if (tiling.fewRows() || op.getCandidates())
    return 1;
  return kMostQueries * 128 /
         std::max<int64_t>(widthOf(op.getQuery()) / widthOf(op.getWeights()), 128) /
         roundUp(widthOf(op.getWeights()), 16);
}

class Scoring {
public:
  Scoring(Tiling &tiling, IndexScoresOp op)
      : op(op), layout(widthOf(op.getWeights()), mostRows(tiling, op)),
        groups(layout.rows() > 1 ? 1 : 2), step(groups * kGroupKeys),
        task(tiling.add("index_scores", groups * kWarpgroup)), scores(task, op),
        keys(task, op.getKeys()),
        pageKeys(pageTokensOf(cast<ModuleOp>(tiling.symbols.getOp())) / keys.ratio),
        queries{task.allocate(Panels::bytes(layout.columns(), keys.width), Panels::kAlignment),
                layout.columns()},
        misfits(task.allocate(8)), quarter(task.team.id % kQuad), own(task.team.id / kQuad * 2) {}

  void emit();

private:
  /// Rows of one sequence, and this block's share of the keys that the last of them scores.
  struct Work {
    Val first, end, count;
    View::Range keys;
  };
  /// The thread's two keys as they were loaded, and whether each is to be scored.
  struct Fetched {
    SmallVector<Var> parts;
    Var valid;
  };

  Work workOf(Val first, Val end) const;
  void warmKeys(const Work &work);
  bool keysAreAdjacent() const;
  View::Found locate(const Work &work, Val start);
  void fetch(View::Found found, bool fp8, Fetched &fetched);
  Val decode(const Fetched &fetched, bool fp8, const Var &misfit);
  void loadQueries(const Work &work, bool fp8, const Var &misfit);
  Val loadWeights(const Work &work);
  Val allFit(const Var &misfit, int64_t check);
  void storeScores(const Work &work, Val start, Val valid, Val totals, Val counts);
  Val weigh(Val dots, Val weights);
  Val ones() const;
  Val addHeads(Val terms);
  Val scoreAs(const Work &work, bool fp8);
  void score(const Work &work);

  /// The channels of a quarter that are loaded and decoded together.
  int64_t pieceOf(bool fp8) const {
    return fp8 ? std::gcd(std::gcd(keys.width / kQuad, keys.storage.planes[1].getColumns()), 32)
               : 8;
  }

  IndexScoresOp op;
  Layout layout;
  int64_t groups, step;
  Task &task;
  ScoreRows scores;
  View keys;
  int64_t pageKeys;
  Val shares, share;
  /// Where the thread keeps `ones` when it has no registers to spare.
  Val keptOnes;
  Panels queries;
  Val misfits, quarter;
  /// The first of the two adjacent keys that the thread has in each step.
  Val own;
};

Scoring::Work Scoring::workOf(Val first, Val end) const {
  int64_t least = layout.rows() > 1 ? kFewestKeys : step;
  Val count = scores.count(end - 1);
  return {first, end, count, shareOfKeys(count, share, shares, step, least)};
}

/// With few rows the keys come from memory, so the first set out before the queries are there.
void Scoring::warmKeys(const Work &work) {
  constexpr int64_t kSteps = 6;
  int64_t run = std::gcd(pageKeys, step);
  if (!task.tiling.fewRows() || scores.candidates || run % 16 != 0)
    return;
  Val first = work.keys.first;
  task.loop(first + task.team.id * run, min(first + kSteps * step, work.keys.end),
            task.team.size * run, [&](Val key) {
              Val place = keys.find(work.first, key, keys.keysOf(work.first)).place;
              for (size_t plane = 0; plane < keys.storage.planes.size(); ++plane)
                task.make<tile::PrefetchOp>(
                    keys.address(place, plane),
                    static_cast<uint64_t>(run * keys.storage.rowBytes(plane, keys.width)));
            });
}

bool Scoring::keysAreAdjacent() const {
  return pageKeys % 2 == 0 &&
         (!scores.candidates ||
          cast<SelectionType>(scores.candidates.getType()).getBlock() % 2 == 0);
}

/// Has a lane for each of the thread's two keys.
View::Found Scoring::locate(const Work &work, Val start) {
  Val last = work.end - 1, number = start + own;
  View::Range visible = keys.keysOf(last);
  Val entry = scores.entryOf(last, min(number, (work.keys.end - 1) & -2));
  View::Found first = keys.find(last, entry, visible), second;
  if (keysAreAdjacent())
    second = {first.place + 1, first.valid & (entry + 1 < visible.end)};
  else
    second = keys.find(last, scores.entryOf(last, min(number + 1, work.keys.end - 1)), visible);
  Val valid = join({first.valid, second.valid});
  if (!scores.candidates)
    valid = spread(task.truth(true), 2);
  return {join({first.place, second.place}), valid & (number + task.iota(2) < work.keys.end)};
}

void Scoring::fetch(View::Found found, bool fp8, Fetched &fetched) {
  SmallVector<Val> loaded;
  for (Val place : {found.place[0], keysAreAdjacent() ? found.place[0] + 1 : found.place[1]}) {
    for (int64_t channel = 0; channel < keys.width / kQuad; channel += pieceOf(fp8)) {
      Index first = Index(quarter, kQuad) * (keys.width / kQuad) + channel;
      if (!fp8) {
        llvm::append_range(loaded, keys.loadEight(place, first));
        continue;
      }
      Val codes = addressOf(keys.address(place, 0), keys.storage.planes[0].getElementType(), first);
      llvm::append_values(loaded, loadWords(codes, pieceOf(fp8) / 8),
                          keys.storage.gatherPlane(1, keys.address(place, 1), keys.width, {first}));
    }
  }
  if (fetched.parts.empty()) {
    fetched = {llvm::to_vector_of<Var>(loaded), Var(found.valid)};
    return;
  }
  fetched.valid.set(found.valid);
  for (auto [part, value] : llvm::zip_equal(fetched.parts, loaded))
    part.set(value);
}

/// The words of the first key, and then those of the second.
Val Scoring::decode(const Fetched &fetched, bool fp8, const Var &misfit) {
  int64_t pieces = keys.width / kQuad / pieceOf(fp8);
  size_t each = fetched.parts.size() / (2 * pieces);
  SmallVector<Val> words;
  for (int64_t i = 0; i < 2 * pieces; ++i) {
    View::Raw raw = llvm::map_to_vector<2>(ArrayRef(fetched.parts).slice(i * each, each),
                                           [](const Var &part) { return part.get(); });
    if (!fp8) {
      words.push_back(keys.decodeEight(raw));
      continue;
    }
    Fp8 piece = fp8FromCodes(raw[0], raw[1]);
    words.push_back(piece.words);
    misfit.set(misfit.get() | select(fetched.valid.get()[i / pieces], piece.misfit, 0));
  }
  return join(words);
}

void Scoring::loadQueries(const Work &work, bool fp8, const Var &misfit) {
  int64_t pairs = fp8 ? 2 : 1, chunks = keys.width / 8 / pairs;
  task.team.each(
      queries.rows * chunks,
      [&](Val item) {
        Val column = item / chunks, chunk = item % chunks;
        Val owner = column / 2 % kQuad, slot = column / 8 * 2 + column % 2;
        Val row = min(work.first + layout.rowOf(owner, slot / layout.share), work.end - 1);
        Val head = min(layout.firstHead(owner) + slot % layout.share, layout.heads - 1);
        Val from = task.rowOf(op.getQuery(), row).at(head, 2 * keys.width).at(chunk, 4 * pairs);
        // Chunk c of the operand holds word c of each quarter.
        SmallVector<Val> parts;
        for (int64_t part = 0; part < kQuad; ++part)
          parts.push_back(loadWords(from.at(part * keys.width / 2), pairs));
        Val words = join(parts);
        if (fp8) {
          Fp8 narrowed = fp8FromPairs(words);
          words = narrowed.words;
          misfit.set(misfit.get() | narrowed.misfit);
        }
        storeWords(words, queries.chunkAt(column, chunk % Panels::kChunks)
                              .at(chunk / Panels::kChunks, queries.panelBytes()));
      },
      queries.rows * chunks > task.team.size ? 4 : 1);
  task.make<tile::ProxyFenceOp>();
}

/// The weights of the thread's slots, in pairs.
Val Scoring::loadWeights(const Work &work) {
  SmallVector<Val> pairs;
  Val firstHead = layout.firstHead(quarter);
  for (int64_t band = 0; band < layout.bands; ++band) {
    Val row = task.rowOf(op.getWeights(),
                         min(work.first + layout.rowOf(quarter, task.i32(band)), work.end - 1));
    if (layout.heads == layout.sharers * layout.share) {
      int64_t run = std::gcd(layout.share, 8);
      for (int64_t i = 0; i < layout.share; i += run)
        pairs.push_back(loadWords(row.at(firstHead + i, 2), run / 2));
      continue;
    }
    SmallVector<Val> weights;
    for (int64_t i = 0; i < layout.share; ++i) {
      Val weight = load(row.at(min(firstHead + i, layout.heads - 1), 2), scores.element);
      weights.push_back(select(firstHead + i < layout.heads, weight, 0.0));
    }
    pairs.push_back(packPairs(join(weights)));
  }
  return join(pairs);
}

/// A barrier that tells whether no thread has met a misfit.
Val Scoring::allFit(const Var &misfit, int64_t check) {
  Val count = misfits.at(4 * check);
  task.when(misfit.get() != 0, [&] { task.team.addTo(count, task.i32(1)); });
  task.team.sync();
  return loadWords(count) == 0;
}

/// The weighted matches, in pairs: for each two slots those of the first key, then of the second.
Val Scoring::weigh(Val dots, Val weights) {
  auto order = llvm::map_to_vector(llvm::seq(2 * weights.lanes()), [](int64_t i) { return i / 2; });
  return multiplyPairs(packPairs(dots, /*relu=*/true), weights.pick(order));
}

/// The right operand of an `mma` that adds up the terms of the threads that share a row.
Val Scoring::ones() const {
  constexpr int64_t kPairOfOnes = 0x3F803F80;
  Val reader = task.team.id % kWarp / (2 * kQuad);
  return spread(select(reader / layout.sharers == quarter / layout.sharers, kPairOfOnes, 0), 2);
}

/// For each band, the scores of the two keys.
Val Scoring::addHeads(Val terms) {
  SmallVector<Val> totals;
  Val right = keptOnes ? loadWords(keptOnes, 2) : ones();
  for (int64_t band = 0; band < layout.bands; ++band) {
    // Two chains hide the latency of `mma`.
    SmallVector<Val> chains(layout.share >= 16 ? 2 : 1, task.f32(0, 4));
    for (int64_t i = 0; i < layout.share; i += 4) {
      Val &chain = chains[i / 4 % chains.size()];
      chain = task.make<tile::MmaOp>(terms.slice(band * layout.share + i, 4), right, chain);
    }
    totals.push_back(
        std::accumulate(chains.begin() + 1, chains.end(), chains[0], sum).pick({0, 2}));
  }
  return join(totals);
}

/// `counts` has the number of scores of the thread's row in each band, or 0 if it has no row there.
void Scoring::storeScores(const Work &work, Val start, Val valid, Val totals, Val counts) {
  static_assert(ScoreRows::kSummarized == 2 * kWarp / kQuad);
  Val number = start + own;
  for (int64_t band = 0; band < layout.bands; ++band) {
    Val row = work.first + layout.rowOf(quarter, task.i32(band));
    Val seen = valid & (number + task.iota(2) < counts[band]);
    Val pair = packPairs(select(seen, totals.slice(2 * band, 2), -kInfinity));
    Val best = reduceAcrossLanes(fold(finite(unpackPairs(pair)), larger), kWarp, larger, kQuad);
    task.when((quarter % layout.sharers == 0) & (number < counts[band]), [&] {
      storeWords(pair, scores.address(row, true).at(number, 2));
      task.when(task.team.id % kWarp < kQuad, [&] {
        store(best, scores.summary(row, true).at(number / ScoreRows::kSummarized, 2),
              scores.element);
      });
    });
  }
}

/// Gives whether the scores stand.
Val Scoring::scoreAs(const Work &work, bool fp8) {
  Var misfit(task.i32(0));
  // Keys are loaded a step before they are scored, and located a step before that.
  Fetched fetched;
  fetch(locate(work, work.keys.first), fp8, fetched);
  View::Found found = locate(work, work.keys.first + step);
  Var places(found.place), valid(found.valid);
  Val weights = loadWeights(work);
  loadQueries(work, fp8, misfit);
  Val end = work.keys.end;
  if (fp8)
    end = select(allFit(misfit, 0), end, 0);
  else
    task.team.sync();

  SmallVector<Val> counts;
  for (int64_t band = 0; band < layout.bands; ++band) {
    Val row = work.first + layout.rowOf(quarter, task.i32(band));
    counts.push_back(layout.rows() == 1
                         ? work.count
                         : select(row < work.end, scores.count(min(row, work.end - 1)), 0));
  }
  // If there are registers for it, a step's terms are added up during the next step's products.
  bool late = fp8;
  Var terms(task.i32(0, layout.slots())), present(spread(task.truth(false), 2));
  task.loop(work.keys.first, end, step, [&](Val start) {
    Val words = decode(fetched, fp8, misfit), wanted = fetched.valid.get();
    fetch({places.get(), valid.get()}, fp8, fetched);
    View::Found next = locate(work, start + 2 * step);
    places.set(next.place);
    valid.set(next.valid);

    Var dots(task.f32(0, queries.rows / 2));
    Val earlier = late ? addHeads(terms.get()) : Val();
    auto issue = [&] {
      for (int64_t i = 0, second = words.lanes() / 2; i < second; i += 2)
        task.make<tile::WgmmaOp>(dots, words.pick({i, second + i, i + 1, second + i + 1}),
                                 queries.descriptor(0, 8 * i), task.truth(i > 0), false, fp8);
    };
    multiply(task, dots, issue, [&] {
      if (late)
        storeScores(work, select(start == work.keys.first, work.count, start - step), present.get(),
                    earlier, join(counts));
    });
    terms.set(weigh(dots.get(), weights));
    present.set(wanted);
    if (!late)
      storeScores(work, start, wanted, addHeads(terms.get()), join(counts));
  });
  if (late)
    storeScores(work, (work.keys.end - 1) / step * step, present.get(), addHeads(terms.get()),
                join(counts));
  return fp8 ? allFit(misfit, 1) : task.truth(true);
}

void Scoring::score(const Work &work) {
  task.when(work.keys.first < work.keys.end, [&] {
    Val done = suitsFp8(keys.storage) ? scoreAs(work, true) : task.truth(false);
    task.when(done == 0, [&] { scoreAs(work, false); });
  });
}

void Scoring::emit() {
  // As many as there are registers for.
  task.residentBlocks = keys.width > 128 || queries.rows > 64 ? 2 / groups
                        : queries.rows > 32                   ? 2
                                                              : 3;
  Val tiles = ceilDiv(task.rowEnd() - task.rowBegin(), layout.rows());
  if (task.tiling.fewRows()) {
    int64_t blocks = task.residentBlocks * task.target.cores;
    task.setGrid(blocks);
    shares = task.i32(blocks);
  } else {
    // However many rows have room in the slab, they make a few whole waves of blocks.
    constexpr int64_t kWaves = 8;
    int64_t blocks = kWaves * task.residentBlocks * task.target.cores;
    task.setGrid(1, layout.rows(), 1, blocks);
    shares = max(blocks / tiles, 1);
  }
  share = task.block() % shares;
  if (layout.rows() > 1) {
    keptOnes = task.allocate(8 * task.team.size).at(task.team.id, 8);
    storeWords(ones(), keptOnes);
  }
  auto begin = [&] {
    task.team.once([&] { storeWords(task.i32(0, 2), misfits); });
    task.team.sync();
  };
  // The last rows see the most keys, so they start first.
  Val tile = tiles - 1 - task.block() / shares;
  share = select(tile < 0, shares, share);
  Val first = task.rowBegin() + max(tile, 0) * layout.rows();
  if (layout.rows() == 1) {
    Work work = workOf(first, first + 1);
    warmKeys(work);
    begin();
    task.awaitInputs();
    return score(work);
  }
  task.awaitInputs();
  forEachRun(task, first, min(first + layout.rows(), task.rowEnd()), [&](Val from, Val end) {
    begin();
    score(workOf(from, end));
    task.team.sync();
  });
}

} // namespace

bool suitsWgmma(const Tiling &tiling, IndexScoresOp op) {
  RankedTensorType key = cacheOf(op.getKeys(), tiling.symbols).getRow();
  return tiling.target.gpu && key.getElementType().isBF16() && elementOf(op).isBF16() &&
         elementOf(op.getQuery()).isBF16() && elementOf(op.getWeights()).isBF16() &&
         key.getNumElements() % Panels::kColumns == 0 && key.getNumElements() <= 256 &&
         widthOf(op.getWeights()) <= kMostQueries / 2;
}

void scheduleWgmma(Tiling &tiling, IndexScoresOp op) { Scoring(tiling, op).emit(); }

} // namespace tenon::backend
