// Flash attention for heads that fit in one warpgroup's registers. Each warpgroup has its own
// queries, and takes the softmax of one tile while the tensor cores sum the values of the last.
#include "compiler/backend/schedules/Flash.h"

namespace tenon::backend {

static void attend(Flash &flash, const Flash::Run &run) {
  Task &task = flash.task;
  const FlashShape &shape = flash.shape;
  int64_t lanes = flash.a.width / 2;
  Val group = task.team.id / kWarpgroup, firstQuery = group * kGroupQueries;
  Softmax softmax(flash, run, firstQuery);
  Var sums(task.f32(0, lanes)), scores(task.f32(0, shape.keys / 2));
  Var weights(task.i32(0, shape.keys / 4)), last(task.i32(0));

  auto weigh = [&](Val tile, Val stage) {
    softmax.mask(scores, tile, stage);
    if (shape.separateValues)
      flash.tiles.release(stage);
    else
      last.set(stage);
    return softmax.weigh(scores);
  };
  auto awaitValues = [&] { return shape.separateValues ? flash.tiles.awaitFull() : last.get(); };
  auto startSums = [&](Val stage) {
    Val left = weights.get();
    task.make<tile::WgmmaBeginOp>(sums);
    for (int64_t key = 0; key < shape.keys; key += 16)
      task.make<tile::WgmmaOp>(sums, left.slice(key / 4, 4), flash.tileIn(stage).descriptor(key, 0),
                               task.truth(true), true);
    task.make<tile::WgmmaCommitOp>();
  };

  Val queries = flash.queries.awaitFull();
  task.when(
      run.tiles() > 0,
      [&] {
        Val first = flash.tiles.awaitFull();
        flash.startScores(scores, queries, group, first);
        task.make<tile::WgmmaFinishOp>(scores);
        weigh(task.i32(0), first);
        weights.set(packPairs(scores.get()));

        task.loop(1, run.tiles(), 1, [&](Val tile) {
          Val values = awaitValues(), keys = flash.tiles.awaitFull();
          flash.startScores(scores, queries, group, keys);
          startSums(values);
          task.make<tile::WgmmaWaitOp>(uint64_t{1});
          task.make<tile::WgmmaClaimOp>(scores);
          Val decay = weigh(tile, keys);
          // Or the exponentials might be put off until after the wait.
          task.make<tile::WgmmaClaimOp>(scores);
          task.make<tile::WgmmaFinishOp>(sums);
          flash.tiles.release(values);
          sums.set(sums.get() * perSum(decay, lanes));
          weights.set(packPairs(scores.get()));
        });

        flash.queries.release(queries);
        Val values = awaitValues();
        startSums(values);
        task.make<tile::WgmmaFinishOp>(sums);
        flash.tiles.release(values);
      },
      [&] { flash.queries.release(queries); });
  flash.storeResults(run, firstQuery, task.i32(0), sums.get(), softmax.finish());
}

void scheduleNarrowFlash(const Attention &a, const FlashShape &shape) {
  int64_t threads = shape.groups * kWarpgroup;
  Flash flash(a, shape, shape.groups, threads, threads);
  auto work = [&] { flash.forEachRun([&](const Flash::Run &run) { attend(flash, run); }); };
  flash.run({{shape.groups, 0, work}}, shape.decodes ? 104 : shape.groups > 2 ? 32 : 56);
}

} // namespace tenon::backend
