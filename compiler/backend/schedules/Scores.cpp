#include "compiler/backend/schedules/Scores.h"

#include "compiler/backend/schedules/Schedules.h"

#include <numeric>

namespace tenon::backend {

ScoreRows::ScoreRows(Task &task, Value scores)
    : element(elementOf(scores)),
      ratio(ratioOf(cast<ScoresType>(scores.getType()).getSpace(), task.tiling.symbols)),
      maxEntries(std::numeric_limits<int32_t>::max()), task(task) {
  auto scoring = scores.getDefiningOp<IndexScoresOp>();
  if (!scoring) {
    tensor = scores.getDefiningOp<FromTensorOp>().getInput();
    maxEntries = alignment = widthOf(tensor);
    return;
  }
  if ((candidates = scoring.getCandidates()))
    maxEntries = widthOf(candidates) * cast<SelectionType>(candidates.getType()).getBlock();
  summarized = suitsWgmma(task.tiling, scoring);
  task.tiling.slab = {ratio, maxEntries, bytesOf(element, 1) + (summarized ? 1 : 0)};
}

// Candidates ascend, so the i-th score is for entry i or a later one.
Val ScoreRows::count(Val row) const { return min(visibleEntries(task, row, ratio), maxEntries); }

Val ScoreRows::address(Val row, bool written) const {
  if (tensor)
    return task.rowOf(tensor, row);
  return task.buffer({BufferUse::Slab, {}, 0, written})
      .at((row - task.rowBegin()) * stride(), task.tiling.slab->entryBytes * abi::kScoreAlignment);
}

Val ScoreRows::summary(Val row, bool written) const {
  return address(row, written).at(stride(), bytesOf(element, abi::kScoreAlignment));
}

Val ScoreRows::stride() const {
  return min(task.span() / ratio, maxEntries) / abi::kScoreAlignment + 1;
}

Val ScoreRows::entryOf(Val row, Val i) const {
  if (!candidates)
    return i;
  int64_t block = cast<SelectionType>(candidates.getType()).getBlock();
  return loadWords(task.rowOf(candidates, row).at(i / block, 4)) * block + i % block;
}

View::Range shareOfKeys(Val count, Val share, Val shares, int64_t step, int64_t least) {
  Val each = max(ceilDiv((count + shares - 1) / shares, step) * step, least);
  return {share * each, min((share + 1) * each, count)};
}

static void schedulePortable(Tiling &tiling, IndexScoresOp op) {
  Task &task = tiling.add("index_scores");
  const Team &team = task.team;
  int64_t shares = tiling.fewRows() ? task.target.cores : 1;
  task.setGrid(shares);
  task.awaitInputs();
  ScoreRows scores(task, op);
  View keys(task, op.getKeys());
  Val row = task.rowBegin() + task.block() / shares;
  int64_t heads = widthOf(op.getWeights()), lanes = std::gcd(keys.width, task.target.lanes);
  int64_t chunks = keys.width / lanes;

  Type f32 = task.ops.getF32Type(), element = elementOf(op.getQuery());
  Val queries = task.allocate(4 * heads * keys.width);
  team.each(heads * chunks, [&](Val i) {
    store(load(task.rowOf(op.getQuery(), row).at(i, bytesOf(element, lanes)), element, lanes),
          queries.at(i, 4 * lanes), f32);
  });
  team.sync();

  View::Range visible = keys.keysOf(row);
  View::Range mine =
      shareOfKeys(scores.count(row), task.block() % shares, task.i32(shares), 256, 0);
  task.loop(mine.first + team.id, mine.end, team.size, [&](Val i) {
    auto [place, valid] = keys.find(row, scores.entryOf(row, i), visible);
    SmallVector<Val> key;
    for (int64_t chunk = 0; chunk < chunks; ++chunk)
      key.push_back(keys.read(place, adjacent(chunk * lanes, lanes)));
    Var total(task.f32(0));
    task.loop(0, heads, 1, [&](Val head) {
      Val dot = task.f32(0, lanes), query = queries.at(head, 4 * keys.width);
      for (int64_t chunk = 0; chunk < chunks; ++chunk)
        dot = fma(load(query.at(4 * chunk * lanes), f32, lanes), key[chunk], dot);
      Val weight = gather(task.rowOf(op.getWeights(), row), elementOf(op.getWeights()),
                          {Index(head, heads)}, heads);
      Val match = max(roundTo(fold(dot, sum), scores.element), 0.0);
      total.set(total.get() + roundTo(match * weight, scores.element));
    });
    store(select(valid, roundTo(total.get(), scores.element), -kInfinity),
          scores.address(row, true).at(i, bytesOf(scores.element, 1)), scores.element);
  });
}

void scheduleScores(Tiling &tiling, IndexScoresOp op) {
  if (suitsWgmma(tiling, op))
    scheduleWgmma(tiling, op);
  else
    schedulePortable(tiling, op);
}

void scheduleToTensor(Tiling &tiling, ToTensorOp op) {
  Task &task = tiling.add("to_tensor");
  task.setGrid(1);
  task.awaitInputs();
  Val row = task.rowBegin() + task.block();
  Type element = elementOf(op);
  task.team.each(widthOf(op), [&](Val i) {
    Val to = task.rowOf(op, row, true).at(i, bytesOf(element, 1));
    if (isa<SelectionType>(op.getInput().getType()))
      return storeWords(loadWords(task.rowOf(op.getInput(), row).at(i, 4)), to);
    ScoreRows scores(task, op.getInput());
    Var score(task.f32(-kInfinity));
    task.when(i < scores.count(row), [&] {
      score.set(load(scores.address(row).at(i, bytesOf(scores.element, 1)), scores.element));
    });
    store(roundTo(score.get(), element), to, element);
  });
}

} // namespace tenon::backend
