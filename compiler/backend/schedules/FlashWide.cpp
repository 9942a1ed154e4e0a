// Flash attention for heads whose sums take the registers of two warpgroups. A third makes the
// scores and their softmax, once for both, and hands them the weights through scratch.
#include "compiler/backend/schedules/Flash.h"

namespace tenon::backend {
namespace {

constexpr int64_t kStages = 2, kSummers = 2 * kWarpgroup;

class Wide {
public:
  Wide(const Attention &a, const FlashShape &shape)
      : flash(a, shape, 3, kWarpgroup, kWarpgroup + kSummers), task(flash.task), shape(shape),
        weighed(task, kStages, kWarpgroup, kSummers), finished(task, 1, kWarpgroup, kSummers),
        factors(task.allocate(4 * kGroupQueries * (kStages + 1))),
        weights(task.allocate(kStages * Panels::bytes(kGroupQueries, shape.keys),
                              Panels::kAlignment)) {}

  void emit() {
    auto each = [&](void (Wide::*work)(const Flash::Run &)) {
      return [=, this] { flash.forEachRun([&](const Flash::Run &run) { (this->*work)(run); }); };
    };
    flash.run({{2, 160, each(&Wide::accumulate)}, {1, 80, each(&Wide::score)}}, 0);
  }

private:
  void score(const Flash::Run &run);
  void accumulate(const Flash::Run &run);

  Panels weightsIn(Val stage) const {
    return {weights.at(stage, Panels::bytes(kGroupQueries, shape.keys)), kGroupQueries};
  }
  /// Of the thread's two queries: their decay in each stage, and then their final factors.
  Val factorsIn(Val stage) const {
    return factors.at(stage, 4 * kGroupQueries).at(task.team.id % kWarpgroup / 4, 8);
  }
  void putFactors(Val pair, Val stage) const {
    task.when(task.team.id % 4 == 0, [&] { store(pair, factorsIn(stage), pair.element()); });
  }
  Val getFactors(Val stage) const { return load(factorsIn(stage), task.ops.getF32Type(), 2); }

  Flash flash;
  Task &task;
  const FlashShape &shape;
  Handoff weighed, finished;
  Val factors, weights;
};

void Wide::score(const Flash::Run &run) {
  Softmax softmax(flash, run, task.i32(0));
  Val queries = flash.queries.awaitFull(), lane = task.team.id % kWarp;
  task.when(run.tiles() == 0, [&] { flash.queries.release(queries); });
  Var scores(task.f32(0, shape.keys / 2));
  task.loop(0, run.tiles(), 1, [&](Val tile) {
    Val keys = flash.tiles.awaitFull();
    flash.startScores(scores, queries, task.i32(0), keys);
    Val stage = weighed.awaitEmpty();
    task.make<tile::WgmmaFinishOp>(scores);
    task.when(tile + 1 == run.tiles(), [&] { flash.queries.release(queries); });
    softmax.mask(scores, tile, keys);
    flash.tiles.release(keys);

    putFactors(softmax.weigh(scores), stage);
    Val pairs = packPairs(scores.get()), row = task.team.id / kWarp * 16 + lane % 16;
    for (int64_t key = 0; key < shape.keys; key += 16)
      task.make<tile::StoreRowsOp>(weightsIn(stage).chunkAt(row, lane / 16 + key / 8),
                                   pairs.slice(key / 4, 4));
    task.make<tile::ProxyFenceOp>();
    weighed.publish(stage);
    if (shape.separateValues)
      flash.tiles.release(flash.tiles.awaitFull());
  });
  Val last = softmax.finish(), stage = finished.awaitEmpty();
  putFactors(last, task.i32(kStages));
  finished.publish(stage);
}

void Wide::accumulate(const Flash::Run &run) {
  int64_t channels = flash.a.width / 2;
  Val half = task.team.id / kWarpgroup;
  SmallVector<Var, 2> sums;
  for (int64_t first = 0; first < channels; first += kWidestWgmma)
    sums.emplace_back(task.f32(0, std::min(channels - first, kWidestWgmma) / 2));
  task.loop(0, run.tiles(), 1, [&](Val) {
    if (shape.separateValues)
      flash.tiles.release(flash.tiles.awaitFull());
    Val values = flash.tiles.awaitFull(), stage = weighed.awaitFull(), decay = getFactors(stage);
    Panels mine = flash.tileIn(values);
    mine.start = mine.start.at(half, Panels::bytes(shape.keys, channels));
    task.when((decay[0] != 1.0) | (decay[1] != 1.0), [&] {
      for (const Var &piece : sums)
        piece.set(piece.get() * perSum(decay, piece.get().lanes()));
    });
    for (auto [i, piece] : llvm::enumerate(sums)) {
      task.make<tile::WgmmaBeginOp>(piece);
      for (int64_t key = 0; key < shape.keys; key += 16)
        task.make<tile::WgmmaOp>(piece, weightsIn(stage).descriptor(0, key),
                                 mine.descriptor(key, static_cast<int64_t>(i) * kWidestWgmma),
                                 task.truth(true), true);
      task.make<tile::WgmmaCommitOp>();
    }
    for (const Var &piece : sums)
      task.make<tile::WgmmaFinishOp>(piece);
    flash.tiles.release(values);
    weighed.release(stage);
  });
  Val stage = finished.awaitFull(), last = getFactors(task.i32(kStages));
  finished.release(stage);
  Val all = join(llvm::map_to_vector(sums, [](const Var &piece) { return piece.get(); }));
  flash.storeResults(run, task.i32(0), half * channels, all, last);
}

} // namespace

void scheduleWideFlash(const Attention &a, const FlashShape &shape) { Wide(a, shape).emit(); }

} // namespace tenon::backend
