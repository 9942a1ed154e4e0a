// A sum over channels may take them in any order, so each thread's share of the left operand is
// a quarter of a key, just as it lies in the cache, and the queries are stored to match.
#include "compiler/backend/schedules/Hopper.h"
#include "compiler/backend/schedules/Scores.h"

namespace tenon::backend {
namespace {

constexpr int64_t kGroups = 2, kGroupKeys = 64, kMostQueries = 256;

class Scoring {
public:
  Scoring(Tiling &tiling, IndexScoresOp op)
      : op(op), task(tiling.add("index_scores", kGroups * kWarpgroup)), scores(task, op),
        keys(task, op.getKeys()), heads(widthOf(op.getWeights())), padded(roundUp(heads, 8)),
        // Rows can share a pass over the keys unless each has its own candidates.
        rows(tiling.fewRows() || op.getCandidates()
                 ? 1
                 : std::max<int64_t>(
                       kMostQueries * 128 / std::max<int64_t>(keys.width, 128) / padded, 1)),
        queries{task.allocate(Panels::bytes(rows * padded, keys.width), Panels::kAlignment),
                rows * padded},
        quarter(task.team.id % 4) {}

  void emit();

private:
  void loadQueries(Val first, Val end);
  Val loadWeights(Val first, Val end);
  void scoreRun(Val first, Val end, Val share);
  void storeScores(Val first, Val end, Val number, Val valid, Val dots, Val weights);

  IndexScoresOp op;
  Task &task;
  ScoreRows scores;
  View keys;
  int64_t heads, padded, rows, shares = 1;
  Panels queries;
  Val quarter;
};

void Scoring::loadQueries(Val first, Val end) {
  int64_t chunks = keys.width / 8;
  task.team.sync();
  task.team.each(
      queries.rows * chunks,
      [&](Val item) {
        Val query = item / chunks, chunk = item % chunks;
        Val from = task.rowOf(op.getQuery(), min(first + query / padded, end - 1))
                       .at(min(query % padded, heads - 1), 2 * keys.width);
        // Chunk c of the operand holds pair c of each quarter.
        SmallVector<Val> pairs;
        for (int64_t part = 0; part < 4; ++part)
          pairs.push_back(loadWords(from.at(chunk, 4).at(part * keys.width / 2)));
        storeWords(join(pairs), queries.chunkAt(query, chunk % Panels::kChunks)
                                    .at(chunk / Panels::kChunks, queries.panelBytes()));
      },
      4);
  task.make<tile::ProxyFenceOp>();
  task.team.sync();
}

/// The weights of the two heads in each eight that this thread has products for.
Val Scoring::loadWeights(Val first, Val end) {
  SmallVector<Val> weights;
  Type element = elementOf(op.getWeights());
  for (int64_t i = 0; i < queries.rows / 4; ++i) {
    int64_t query = i / 2 * 8 + i % 2;
    Val head = quarter * 2 + query % padded;
    Val row = task.rowOf(op.getWeights(), min(first + query / padded, end - 1));
    Val weight = load(row.at(min(head, heads - 1), 2), element);
    weights.push_back(heads == padded ? weight : select(head < heads, weight, 0.0));
  }
  return packPairs(join(weights));
}

/// `number` and `valid` have a lane for each of the thread's two keys.
void Scoring::storeScores(Val first, Val end, Val number, Val valid, Val dots, Val weights) {
  Val matches = packPairs(dots, /*relu=*/true);
  int64_t perRow = padded / 8;
  for (int64_t key = 0; key < 2; ++key) {
    // Each thread of four stores the scores of every fourth row.
    for (int64_t band = 0; band < rows; band += 4) {
      Val mine;
      for (int64_t row = band; row < std::min(band + 4, rows); ++row) {
        Val total;
        for (int64_t i = row * perRow; i < (row + 1) * perRow; ++i) {
          Val both = fold(unpackPairs(multiplyPairs(matches[2 * i + key], weights[i])), sum);
          total = total ? total + both : both;
        }
        total = reduceAcrossLanes(total, 4, sum);
        mine = mine ? select(quarter == row - band, total, mine) : total;
      }
      Val row = first + band + quarter;
      task.when((row < end) & (number[key] < scores.count(end - 1)), [&] {
        store(select(valid[key], roundTo(mine, scores.element), -kInfinity),
              scores.address(row, true).at(number[key], 2), scores.element);
      });
    }
  }
}

void Scoring::scoreRun(Val first, Val end, Val share) {
  constexpr int64_t kStep = kGroups * kGroupKeys;
  Val last = end - 1, count = scores.count(last);
  View::Range visible = keys.keysOf(last);
  View::Range mine = shareOfKeys(count, share, shares, task.tiling.fewRows() ? kStep : 16 * kStep);
  task.when(mine.first < mine.end, [&] {
    Val own = task.team.id / kWarp * 16 + task.team.id % kWarp / 4;
    // The keys of the next step are loaded while this one's are scored.
    SmallVector<Var> ahead;
    Var valid(spread(task.truth(true), 2));
    auto fetch = [&](Val start) {
      SmallVector<Val> loaded, present;
      for (int64_t key = 0; key < 2; ++key) {
        Val entry = scores.entryOf(last, min(start + own + 8 * key, count - 1));
        View::Found found = keys.find(last, entry, visible);
        present.push_back(found.valid);
        for (int64_t channel = 0; channel < keys.width / 4; channel += 8)
          llvm::append_range(
              loaded, keys.loadEight(found.place, Index(quarter, 4) * (keys.width / 4) + channel));
      }
      valid.set(join(present));
      for (auto [i, value] : llvm::enumerate(loaded)) {
        if (i == ahead.size())
          ahead.emplace_back(value);
        else
          ahead[i].set(value);
      }
    };
    fetch(mine.first);
    Val weights = loadWeights(first, end);
    loadQueries(first, end);

    task.loop(mine.first, mine.end, kStep, [&](Val start) {
      SmallVector<Val> decoded;
      size_t parts = ahead.size() / (keys.width / 16);
      for (size_t i = 0; i < ahead.size(); i += parts)
        decoded.push_back(keys.decodeEight(llvm::map_to_vector<2>(
            ArrayRef(ahead).slice(i, parts), [](const Var &part) { return part.get(); })));
      Val pairs = join(decoded), present = valid.get();
      fetch(start + kStep);

      Var dots(task.f32(0, queries.rows / 2));
      multiply(task, dots, [&] {
        for (int64_t i = 0, second = keys.width / 8; i < second; i += 2)
          task.make<tile::WgmmaOp>(dots, pairs.pick({i, second + i, i + 1, second + i + 1}),
                                   queries.descriptor(0, 8 * i), task.truth(i > 0), false);
      });
      storeScores(first, end, start + own + task.iota(2) * 8, present, dots.get(), weights);
    });
  });
}

void Scoring::emit() {
  shares = task.tiling.fewRows() ? 2 * task.target.cores : op.getCandidates() ? 4 : 16;
  task.residentBlocks = queries.rows <= 64 && keys.width <= 128 ? 2 : 1;
  task.setGrid(shares, rows);
  task.awaitInputs();
  Val first = task.rowBegin() + task.block() / shares * rows, share = task.block() % shares;
  if (rows == 1)
    return scoreRun(first, first + 1, share);
  forEachRun(task, first, min(first + rows, task.rowEnd()),
             [&](Val from, Val end) { scoreRun(from, end, share); });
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
