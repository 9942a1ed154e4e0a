// A contraction of many rows. The weights are the left operand of `wgmma`, so they are decoded in
// registers, in any format; the rows are the right operand, so they can be gathered by their
// routes.
#include "compiler/backend/schedules/Contraction.h"
#include "compiler/backend/schedules/Hopper.h"

namespace tenon::backend {
namespace {

constexpr int64_t kWarpColumns = PackedWeight::kRows, kGroupColumns = 4 * kWarpColumns;
constexpr int64_t kMostStages = 6, kShortest = 64;

int64_t consumerGroups(const Contraction &c) {
  return c.count() * c.width <= kGroupColumns ? 1 : kWidestTile / kGroupColumns;
}

/// The tallest tile does the most for each byte, but a narrow weight needs shorter ones to fill the
/// chip.
int64_t tileRows(const Contraction &c) {
  int64_t across = c.parts * ceilDiv(c.count() * c.width, kWidestTile);
  if (c.weight.terms() > 1 || across < 2)
    return kShortest;
  return across < 4 ? 128 : 256;
}

class Pipelined {
public:
  explicit Pipelined(const Contraction &c)
      : c(c), consumers(consumerGroups(c) * kWarpgroup),
        tile(c, "wgmma", consumers + kWarpgroup, tileRows(c),
             consumerGroups(c) * kGroupColumns / c.count()),
        task(tile.task), inputBytes(Panels::bytes(tile.rows, Panels::kColumns)),
        element(elementOf(ContractOp(c.members[0])).isBF16() ? task.ops.getBF16Type()
                                                             : task.ops.getF32Type()),
        // The padding spreads the rows of a fragment over the banks.
        resultStride(bytesOf(element, c.count() * tile.columns) + 16) {}

  void emit();

private:
  void produce(const Pipeline &pipeline, int64_t rows);
  void consume(const Pipeline &pipeline, Val results, int64_t rows);
  /// Calls `visit`, under a branch, with the least of a few heights that holds the tile's rows.
  void withHeight(function_ref<void(int64_t)> visit, int64_t height = kShortest);
  void unload(Val sums, Val results);

  const Contraction &c;
  int64_t consumers;
  ContractionTile tile;
  Task &task;
  int64_t inputBytes;
  Type element;
  int64_t resultStride;
};

void Pipelined::withHeight(function_ref<void(int64_t)> visit, int64_t height) {
  if (height >= tile.rows)
    return visit(tile.rows);
  // Every route ends in a short tile, but of other rows only a whole step does.
  task.when(
      tile.count <= height, [&] { visit(height); },
      [&] { withHeight(visit, c.routes ? 2 * height : tile.rows); });
}

void Pipelined::produce(const Pipeline &pipeline, int64_t rows) {
  constexpr int64_t kRowsAtOnce = kWarpgroup / Panels::kChunks;
  Val thread = task.team.id % kWarpgroup, chunk = thread % Panels::kChunks;
  Val firstRow = thread / Panels::kChunks;
  SmallVector<Val> inputs;
  for (int64_t row = 0; row < rows; row += kRowsAtOnce)
    inputs.push_back(
        tile.inputAt(tile.inputRow(min(firstRow + row, tile.count - 1))).at(chunk, 16));
  // The copies of the weights are spread over the warps.
  Val mine = thread / kWarp + thread % kWarp * 4;
  Val copies = mine < tile.weightTiles(), present = tile.hasWeights(mine);
  Val weights = tile.weightsOf(min(mine, tile.weightTiles() - 1));

  task.loop(0, c.weight.records, 1, [&](Val record) {
    pipeline.awaitEmpty(record);
    Val stage = pipeline.stage(record), full = pipeline.fullBarrier(record);
    task.when(copies, [&] {
      task.when(
          present,
          [&] {
            task.make<tile::BulkCopyOp>(stage.at(inputBytes).at(mine, c.weight.recordBytes),
                                        weights.at(record, c.weight.recordBytes), full,
                                        static_cast<uint64_t>(c.weight.recordBytes), false);
          },
          [&] { task.make<tile::MbarrierArriveOp>(full); });
    });
    Val to = Panels{stage, tile.rows}.chunkAt(firstRow, chunk);
    for (auto [i, input] : llvm::enumerate(inputs)) {
      auto row = static_cast<int64_t>(i) * kRowsAtOnce;
      task.make<tile::CopyOp>(to.at(row * Panels::kRowBytes), input.at(record, Panels::kRowBytes),
                              task.truth(true));
    }
    task.make<tile::CopyArriveOp>(full);
  });
  task.make<tile::CopyWaitOp>();
  syncRoles(task);
}

void Pipelined::consume(const Pipeline &pipeline, Val results, int64_t rows) {
  Val warp = task.team.id / kWarp;
  // The tensor cores truncate their sums. That shows beside the precision of float32 weights, so
  // with those they sum only one record at a time.
  bool precise = c.weight.terms() > 1;
  Var sums(task.f32(0, rows / 2)), total = precise ? Var(sums.get()) : sums;
  auto decode = [&](Val record) {
    pipeline.awaitFull(record);
    SmallVector<Val> operands;
    for (const auto &term :
         c.weight.fragments(pipeline.stage(record).at(inputBytes).at(warp, c.weight.recordBytes),
                            {task.team.id % kWarp, kWarp}))
      llvm::append_range(operands, term);
    return join(operands);
  };
  // Each record is decoded while the one before is multiplied. Two sets of registers take turns,
  // since `wgmma` reads its operands for as long as it runs.
  std::array<Var, 2> operands = {Var(decode(task.i32(0))), Var(task.i32(0, 16 * c.weight.terms()))};
  auto step = [&](Val record, size_t turn) {
    Val left = operands.at(turn).get();
    Panels input{pipeline.stage(record), tile.rows};
    multiply(
        task, sums,
        [&] {
          for (int64_t i = 0; i < left.lanes() / 4; ++i)
            task.make<tile::WgmmaOp>(sums, left.slice(4 * i, 4), input.descriptor(0, i % 4 * 16),
                                     task.truth(i > 0 || !precise), false);
        },
        // After the last record this decodes it again, which costs less than a branch.
        [&] { operands.at(1 - turn).set(decode(min(record + 1, c.weight.records - 1))); });
    pipeline.release(record);
    if (precise)
      total.set(total.get() + sums.get());
  };
  task.loop(0, c.weight.records - 1, 2, [&](Val record) {
    step(record, 0);
    step(record + 1, 1);
  });
  if (c.weight.records % 2 != 0)
    step(task.i32(c.weight.records - 1), 0);
  // The results take the place of the stages. The producer meets here too, since racecheck can
  // order two threads in the epilogue only if they have passed the same number of barriers.
  syncRoles(task);
  unload(total.get() * c.weight.sumFactor(), results.at(warp, bytesOf(element, kWarpColumns)));
}

/// A thread has columns g and g + 8 of the rows 2t and 2t + 1 of every eight.
void Pipelined::unload(Val sums, Val results) {
  Val lane = task.team.id % kWarp;
  if (element.isBF16()) {
    Val mine = results.at(lane / 16 * 8 + lane % 8, resultStride).at(lane / 8 % 2, 16);
    for (int64_t row = 0; row < 2 * sums.lanes(); row += 16)
      task.make<tile::StoreMatrixOp>(mine.at(row * resultStride),
                                     packPairs(sums.slice(row / 2, 8)));
    return;
  }
  Val mine = results.at(lane % 4 * 2, resultStride).at(lane / 4, 4);
  for (int64_t i = 0; i < sums.lanes(); ++i)
    store(sums[i], mine.at((i / 4 * 8 + i % 2) * resultStride + i / 2 % 2 * 4 * 8), element);
}

void Pipelined::emit() {
  int64_t stageBytes =
      roundUp(inputBytes + tile.weightTiles() * c.weight.recordBytes, Panels::kAlignment);
  int64_t resultBytes = tile.rows * resultStride;
  int64_t stages =
      std::clamp<int64_t>((task.target.scratchBytes - 1024) / stageBytes, 2, kMostStages);
  Val results = task.allocate(0);
  Pipeline pipeline(task, stages, std::max(stageBytes, ceilDiv(resultBytes, stages)),
                    kWarpgroup + tile.weightTiles(), consumers);
  task.team.sync();
  tile.awaitInputs();

  task.when(tile.count > 0, [&] {
    splitRoles(
        task, consumers,
        [&] { withHeight([&](int64_t rows) { consume(pipeline, results, rows); }); },
        [&] { withHeight([&](int64_t rows) { produce(pipeline, rows); }); });
    task.scratchTop = resultBytes;
    tile.runEpilogue([&](Val i, ArrayRef<Index> columns) {
      Val sums = gather(results.at(i, resultStride), element, columns, 128 / bitsOf(element) * 2);
      Type wanted = elementOf(ContractOp(c.members[0]));
      return wanted == element ? sums : roundTo(sums, wanted);
    });
  });
}

} // namespace

void schedulePipelined(const Contraction &contraction) { Pipelined(contraction).emit(); }

} // namespace tenon::backend
