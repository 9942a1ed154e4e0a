// Picks the schedules of a fused op, and has those that need no file of their own.
#include "compiler/backend/schedules/Schedules.h"

#include "compiler/backend/tiling/Relay.h"
#include "compiler/backend/tiling/RowProgram.h"
#include "compiler/backend/tiling/View.h"

#include <llvm/ADT/TypeSwitch.h>

#include <numeric>

namespace tenon::backend {

void schedule(Tiling &tiling, FusedOp fused) {
  Block &body = fused.getBody().front();
  if (!fused.getOps<ContractOp>().empty())
    scheduleContraction(tiling, fused);
  else if (llvm::any_of(body, llvm::IsaPred<linalg::GenericOp, GatherOp, CommitOp, OutputOp>))
    scheduleRows(tiling, fused);
  for (Operation &op : body)
    llvm::TypeSwitch<Operation *>(&op)
        .Case<AttentionOp, PartialAttentionOp>([&](auto) { scheduleAttention(tiling, &op); })
        .Case([&](IndexScoresOp scores) { scheduleScores(tiling, scores); })
        .Case([&](TopKOp topK) { scheduleTopK(tiling, topK); })
        .Case([&](ToTensorOp show) { scheduleToTensor(tiling, show); })
        .Case([&](FlushOp flush) { scheduleFlush(tiling, flush); })
        .Case([&](OutputOp output) {
          if (output.getSampled())
            scheduleSampling(tiling, output);
        });
}

void scheduleRows(Tiling &tiling, FusedOp fused) {
  Task &task = tiling.add("rows");
  RowProgram program(task, fused);
  program.demandEffects();

  // A step of few rows is bound by latency, so on a GPU its blocks get little to do.
  bool urgent = tiling.fewRows() && task.target.gpu;
  int64_t work = 1, turns = 0, looping = 0;
  for (Operation &op : fused.getOps()) {
    if (isa<linalg::GenericOp, GatherOp, CommitOp, OutputOp>(op))
      work = std::max(work, costOf(&op));
    turns += loopTurns(&op);
    if (loopTurns(&op) > 0)
      looping = std::max(looping, workOf(&op));
  }
  int64_t goal = urgent ? 1024 : 8192;
  // In a relay, more blocks than multiprocessors would only take turns.
  int64_t most = urgent ? task.target.cores / tiling.maxRows : work;
  int64_t scratch = task.target.scratchBytes / 6, finest = fused.getSegmentsAttr().getInt();
  int64_t segments = 1;
  for (int64_t count = 2; count <= finest; ++count) {
    bool tooLarge = program.slotBytes(segments) > scratch;
    if (!tooLarge && (work / segments < 2 * goal || count > most))
      break;
    if (finest % count == 0 && (work / count >= goal / 8 || tooLarge))
      segments = count;
  }
  int64_t rows = urgent ? 1 : 64;
  // A point with a loop takes so long that each should have a thread, and all threads a point.
  if (looping > 0 && task.target.gpu)
    rows = std::min(task.team.size * segments / looping, urgent ? tiling.maxRows : rows);
  rows = std::min({rows, goal * segments / work, scratch / (program.slotBytes(segments) + 1)});
  int64_t period = periodOf(fused);
  rows = period > 1 ? 1 : std::max<int64_t>(rows, 1);

  task.residentBlocks = 3;
  joinRelay(task);
  task.nanoseconds = (200 * program.barriers() + 400 * turns + work / segments / 8) / period;
  task.setGrid(segments, rows);
  Val first = task.rowBegin() + task.block() / segments * rows;
  Index segment(task.block() % segments, segments);
  Operand count = rows == 1 ? Operand(1) : Operand(min(task.rowEnd() - first, rows));
  // A loop takes as long the second time.
  bool rehearsal = urgent && tiling.maxRows == 1 && turns == 0 && tiling.choose("rehearse", {1, 0});
  runRounds(task, 1, rehearsal, [&](Val) {
    task.when(period == 1 ? task.truth(true)
                          : task.fact(first, &abi::Row::position) % period == period - 1,
              [&] {
                program.run(segments, rows, count, [&](Slot &slot) {
                  slot.row = first + slot.number;
                  slot.segment = segment;
                });
              });
    if (rehearsal)
      task.team.sync();
  });
}

void scheduleFlush(Tiling &tiling, FlushOp flush) {
  int64_t rows = tiling.choose("flush_rows", {16, 4});
  Task &task = tiling.add("flush");
  joinRelay(task);
  task.setGrid(1, rows);
  task.awaitInputs();
  View ring(task, flush.getView());
  int64_t capacity = ring.cache.getCapacityAttr().getInt();
  Val first = task.rowBegin() + task.block() * rows;
  for (int64_t plane = 0; plane < std::ssize(ring.storage.planes); ++plane) {
    int64_t bytes = ring.storage.rowBytes(plane, ring.width), unit = std::gcd(bytes, 16);
    Type field = task.ops.getIntegerType(8 * std::min<int64_t>(unit, 4));
    task.team.each(min(task.rowEnd() - first, rows) * (bytes / unit), [&](Val item) {
      Val row = first + item / (bytes / unit), position = task.fact(row, &abi::Row::position);
      auto in = [&](BufferUse use, Val place) {
        return task.buffer(use).at(place, bytes).at(item % (bytes / unit), unit);
      };
      // An older row would share its slot with a newer one.
      task.when(position >= task.fact(row, &abi::Row::end) - capacity, [&] {
        store(
            load(in({BufferUse::Staged, flush.getView(), plane}, row), field, ceilDiv(unit, 4)),
            in(writing({BufferUse::Cache, flush.getView(), plane}), ring.ringPlace(row, position)),
            field);
      });
    });
  }
}

Task &scheduleFill(Tiling &tiling) {
  constexpr int64_t kChunk = 16;
  Task &task = tiling.add("fill");
  task.function->setAttr(tile::kFillAttr, task.ops.getUnitAttr());
  Val table = task.buffer(tiling.temporary(0, false));
  Val tensor = task.buffer(tiling.temporary(0, false));
  Val key = task.rowBegin(), first = task.block() * abi::kFillChunksPerBlock;
  for (int64_t unit : {1, 2, 4}) {
    int64_t lanes = kChunk / unit;
    task.when(task.rowEnd() == unit, [&] {
      task.team.each(min(task.span() - first, abi::kFillChunksPerBlock), [&](Val item) {
        Val picks =
            abi::fillHash(key, (first + item) * lanes + task.iota(lanes)) % abi::kFillTableSize;
        SmallVector<Val> units;
        for (int64_t lane = 0; lane < lanes; ++lane)
          units.push_back(loadWords(table.at(picks[lane], sizeof(uint32_t))));
        store(join(units), tensor.at(first + item, kChunk), task.ops.getIntegerType(8 * unit));
      });
    });
  }
  return task;
}

} // namespace tenon::backend
