// A contraction of up to eight rows, which is bound by how fast the weights arrive. The weights are
// the wide operand of `mma` and the rows the narrow one, so no row's sums depend on another row.
//
// Each warp has a ring of its own in scratch, which it fills by bulk copies before the kernel waits
// for its input. The warps meet only for the prologue and the epilogue.
#include "compiler/backend/schedules/Contraction.h"
#include "compiler/backend/schedules/Schedules.h"

namespace tenon::backend {
namespace {

constexpr int64_t kWarps = 8, kMmaRows = 8;
constexpr int64_t kChunkBytes = 2816;
/// What the rings of all blocks hold together, and the most for one warp. Deeper queues delay the
/// loads that others wait for.
constexpr int64_t kQueueBytes = 8L << 20, kMostRingBytes = 8448;
constexpr int64_t kMostSumBytes = 24L * 1024;

/// The depth is cut into `slices`. A warp takes one slice of one tile of weights at a time, in
/// `chunks` copies of `records` records.
struct Shape {
  explicit Shape(const Contraction &c)
      : rows(c.routes ? 1 : c.tiling.maxRows), slices(largestDivisor(c.weight.records, kWarps)),
        records(largestDivisor(c.weight.records / slices, kChunkBytes / c.weight.recordBytes)),
        chunks(c.weight.records / slices / records), chunkBytes(records * c.weight.recordBytes) {
    // Every block repeats the prologue, so a kernel that has one gets fewer.
    int64_t perCore = kQuickBlocksPerCore / (c.hasPrologue() ? 2 : 1);
    int64_t wanted = std::max<int64_t>(perCore * c.tiling.target.cores / c.parts, 1);
    int64_t widest = kMostSumBytes / (4 * slices * rows * c.count()) / c.unit * c.unit;
    columns = std::max(std::min(roundUp(ceilDiv(c.width, wanted), c.unit), widest), c.unit);

    int64_t chunkOfEach = c.parts * ceilDiv(c.width, columns) * kWarps * chunkBytes;
    int64_t mine = ceilDiv(c.count() * columns / PackedWeight::kRows * slices, kWarps) * chunks;
    stages = std::min(
        mine, std::max<int64_t>(
                  std::min(ceilDiv(kQueueBytes, chunkOfEach), kMostRingBytes / chunkBytes), 2));
  }

  int64_t rows, slices, records, chunks, chunkBytes, columns, stages;
};

class Streaming {
public:
  explicit Streaming(const Contraction &c)
      : c(c), shape(c), tile(c, "stream", kWarps * kWarp, shape.rows, shape.columns),
        task(tile.task), warp(task.team.id / kWarp), lane(task.team.id % kWarp),
        units(tile.weightTiles() * shape.slices),
        myChunks(ceilDiv(units - warp, kWarps) * shape.chunks),
        ring(task.allocate(kWarps * shape.stages * shape.chunkBytes, 128)
                 .at(warp, shape.stages * shape.chunkBytes)),
        barriers(task.allocate(kWarps * shape.stages * 8).at(warp, shape.stages * 8)) {}

  void emit();

private:
  Val chunkAt(Val number);
  /// Starts the copy of this warp's chunk `number`, if it has one.
  void fetch(Val number);
  /// The next launch starts when this one has one chunk left to ask for, so that its first copies
  /// keep memory busy while this one ends.
  void startNextIf(Val condition) {
    task.when(condition, [&] { task.make<tile::StartNextOp>(); });
  }
  /// The right operands of the four `mma` for the record `record` of the depth.
  Val inputOperands(Val record);
  void multiply(Val sums, int64_t sumColumns);

  const Contraction &c;
  Shape shape;
  ContractionTile tile;
  Task &task;
  Val warp, lane;
  int64_t units;
  Val myChunks, ring, barriers, stage;
  /// Each lane has the address of one of the next 32 chunks, so that the loop computes none.
  Var source;
};

Val Streaming::chunkAt(Val number) {
  Val unit = warp + number / shape.chunks * kWarps;
  return tile.weightsOf(unit / shape.slices)
      .at(unit % shape.slices * shape.chunks + number % shape.chunks, shape.chunkBytes);
}

void Streaming::fetch(Val number) {
  task.when((lane == number % kWarp) & (number < myChunks), [&] {
    Val slot = number % shape.stages;
    task.make<tile::BulkCopyOp>(ring.at(slot, shape.chunkBytes), source.get(), barriers.at(slot, 8),
                                static_cast<uint64_t>(shape.chunkBytes), /*once=*/true);
  });
  if (ceilDiv(units, kWarps) * shape.chunks > kWarp)
    task.when(number % kWarp == kWarp - 1, [&] { source.set(chunkAt(number + 1 + lane)); });
}

Val Streaming::inputOperands(Val record) {
  constexpr int64_t kRecordBytes = 2 * PackedWeight::kColumns;
  SmallVector<Val> words;
  if (stage) {
    // Every row of the operand is the one row that there is.
    for (int64_t half = 0; half < 2; ++half)
      words.push_back(task.make<tile::LoadMatrixOp>(
          stage.at(lane / kMmaRows, 16).at(record, kRecordBytes).at(half * kRecordBytes / 2)));
  } else {
    Val mine = tile.inputAt(tile.inputRow(min(lane / 4, tile.count - 1))).at(lane % 4, 4);
    for (int64_t i = 0; i < 8; ++i)
      words.push_back(loadWords(mine.at(record, kRecordBytes).at(16 * i)));
  }
  return join(words);
}

void Streaming::multiply(Val sums, int64_t sumColumns) {
  task.loop(0, myChunks, shape.chunks, [&](Val firstChunk) {
    Val unit = warp + firstChunk / shape.chunks * kWarps, slice = unit % shape.slices;
    Var total(task.f32(0, 4));
    task.loop(0, shape.chunks, 1, [&](Val chunk) {
      Val number = firstChunk + chunk, slot = number % shape.stages;
      SmallVector<Val> inputs;
      for (int64_t i = 0; i < shape.records; ++i)
        inputs.push_back(inputOperands((slice * shape.chunks + chunk) * shape.records + i));
      task.make<tile::MbarrierWaitOp>(barriers.at(slot, 8), number / shape.stages % 2);
      // The tensor cores truncate their sums, which would add up over a long chain.
      Val running = task.f32(0, 4);
      for (int64_t i = 0; i < shape.records; ++i) {
        Val record = ring.at(slot, shape.chunkBytes).at(i * c.weight.recordBytes);
        for (const auto &operands : c.weight.fragments(record, {lane, kWarp}))
          for (int64_t step = 0; step < 4; ++step)
            running = task.make<tile::MmaOp>(operands[step], inputs[i].slice(2 * step, 2), running);
      }
      total.set(total.get() + running);
      task.make<tile::SyncWarpOp>();
      fetch(number + shape.stages);
      startNextIf(number + shape.stages + 2 == myChunks);
    });
    // A thread has columns g and g + 8 of the rows 2t and 2t + 1.
    Val corner = sums.at(slice, 4 * shape.rows * sumColumns)
                     .at(unit / shape.slices * PackedWeight::kRows + lane / 4, 4);
    for (int64_t i = 0; i < std::min<int64_t>(shape.rows, 2); ++i) {
      Val row = lane % 4 * 2 + i;
      task.when(row < shape.rows, [&] {
        for (int64_t half = 0; half < 2; ++half)
          store(total.get()[2 * half + i], corner.at(row, 4 * sumColumns).at(half * 4 * 8),
                task.ops.getF32Type());
      });
    }
  });
}

void Streaming::emit() {
  task.residentBlocks = kQuickBlocksPerCore;
  task.when(lane == 0, [&] {
    for (int64_t slot = 0; slot < shape.stages; ++slot)
      task.make<tile::MbarrierInitOp>(barriers.at(8 * slot), uint64_t{1});
    task.make<tile::ProxyFenceOp>();
  });
  task.make<tile::SyncWarpOp>();
  source = Var(chunkAt(lane));
  task.loop(0, shape.stages, 1, [&](Val number) { fetch(number); });
  tile.awaitInputs();
  startNextIf(shape.stages + 2 > myChunks);

  if (shape.rows == 1) {
    stage = task.allocate(2 * c.depth);
    tile.runPrologue(stage, task.ops.getBF16Type(), 2 * c.depth);
  }
  int64_t sumColumns = c.count() * shape.columns, sliceBytes = 4 * shape.rows * sumColumns;
  Val sums = task.allocate(shape.slices * sliceBytes);
  multiply(sums, sumColumns);
  task.team.sync();

  tile.runEpilogue([&](Val i, ArrayRef<Index> columns) {
    Val total;
    for (int64_t slice = 0; slice < shape.slices; ++slice) {
      Val part = gather(sums.at(i, 4 * sumColumns).at(slice * sliceBytes), task.ops.getF32Type(),
                        columns, sumColumns);
      total = total ? total + part : part;
    }
    return roundTo(total * c.weight.sumFactor(), elementOf(ContractOp(c.members[0])));
  });
}

} // namespace

void scheduleStreaming(const Contraction &contraction) { Streaming(contraction).emit(); }

} // namespace tenon::backend
