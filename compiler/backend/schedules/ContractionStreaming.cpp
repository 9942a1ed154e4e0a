// A contraction of a few rows, which is bound by how fast the weights arrive. The weights are the
// wide operand of `mma` and the rows the narrow one, so no row's sums depend on another row.
//
// One warp copies weights into a ring in scratch, and starts before the kernel's inputs are there.
// Another copies the matching pieces of the rows. The team multiplies them.
#include "compiler/backend/schedules/StreamProducts.h"
#include "compiler/backend/schedules/StreamShape.h"
#include "compiler/backend/tiling/Relay.h"

namespace tenon::backend {
namespace {

constexpr int64_t kMmaRows = StreamShape::kMmaRows, kInputRecordBytes = 2 * PackedWeight::kColumns;
constexpr int64_t kEntryBytes = 4L * kTileFields;

int64_t mostPicks(const Contraction &c) {
  return c.routes && c.tiling.maxRows > 1 ? c.tiling.maxRows * c.parts : 0;
}

/// For each pick: its route, the pick that comes in its place, and an entry of the table of tiles.
int64_t sortingBytes(const Contraction &c) { return mostPicks(c) * (8 + kEntryBytes) + 64; }

/// The barriers of a stage. Its weights are apart from its rows, which come much later at first.
enum Barrier : uint8_t { kEmpty, kWeights, kRows, kBarriers };

/// Goes round the ring. It keeps addresses, since computing them would hold up every stage.
class Cursor {
public:
  Cursor(const StreamShape &shape, Val ring, Val barriers)
      : shape(shape), task(ring.owner()), memory(ring), barriers(barriers), slot(task.i32(0)),
        lap(task.i32(0)) {}

  Val stage() const { return memory.get(); }
  Val barrier(Barrier kind) const { return barriers.get().at(8L * kind); }
  void await(Barrier kind) const {
    // A new barrier counts as having just finished the odd phase.
    task.make<tile::MbarrierWaitOp>(barrier(kind), kind == kEmpty ? lap.get() ^ 1 : lap.get());
  }
  void advance() const {
    Val wraps = slot.get() == shape.stages - 1, step = select(wraps, 1 - shape.stages, 1);
    slot.set(slot.get() + step);
    lap.set(lap.get() ^ select(wraps, 1, 0));
    memory.set(memory.get().at(step, shape.stageBytes));
    barriers.set(barriers.get().at(step, 8L * kBarriers));
  }

private:
  const StreamShape &shape;
  Builder &task;
  Var memory, barriers, slot, lap;
};

class Streaming {
public:
  explicit Streaming(const Contraction &c)
      : c(c), task(c.tiling.add(c.describe("stream"), kRelayTeam)),
        shape(StreamShape::choose(c, task, sortingBytes(c))), warp(task.team.id / kWarp),
        lane(task.team.id % kWarp), ring(task.allocate(shape.stages * shape.stageBytes, 128)),
        barriers(task.allocate(shape.stages * 8 * kBarriers)), started(task.allocate(8)),
        routesWait(c.routes && !routesAreSettled(c.members[0])) {}

  void emit();

private:
  void sortPicks();
  /// The number of this block's round among those of all blocks.
  Val numberOf(Val round) {
    return myRounds.value ? task.block() + round * shape.blocks : task.block();
  }
  Val partOf(Val round) {
    return c.parts == c.spanned ? task.i32(0) : numberOf(round) / ceilDiv(c.width, shape.columns);
  }
  Val hasStarted() { return task.make<tile::MbarrierTestOp>(started, task.i32(0)); }
  ContractionTile tileOf(Val round);
  void forPasses(function_ref<void(Val firstTile)> visit) {
    task.loop(0, shape.tiles, shape.together, visit);
  }
  bool staggers() const { return shape.rows > kMmaRows; }
  void forStages(const Cursor &cursor, function_ref<void(Val firstRecord)> visit) {
    task.loop(0, c.weight.records, shape.records, [&](Val firstRecord) {
      // Blocks that all read the same piece of many rows at once would queue for it.
      visit(staggers() ? (firstRecord + task.block() * shape.records) % c.weight.records
                       : firstRecord);
      cursor.advance();
    });
  }

  void feedWeights();
  void dropBarriers();
  void feedRows();
  Val inputAt(Val stage, Val firstRecord, Val record, Val tile, int64_t group);
  void multiply(const Cursor &cursor, Val round, Val firstTile);
  Val sumOfSlices(Val row, ArrayRef<Index> columns);
  void runEpilogue(Val round);
  void consume();

  const Contraction &c;
  Task &task;
  StreamShape shape;
  Val warp, lane, ring, barriers;
  /// A barrier that opens when the inputs are there.
  Val started;
  bool routesWait;
  Operand myRounds = 1;
  Val picks, table, wholeInput, sums, zeros;
};

/// There are so few picks that every block sorts them itself. All must come to the same tiles, so a
/// pick's place is found by counting those before it.
void Streaming::sortPicks() {
  const Team &team = task.team;
  int64_t most = mostPicks(c);
  Val routes = task.allocate(4 * most), tiles = task.allocate(4);
  picks = task.allocate(4 * most), table = task.allocate(kEntryBytes * most);
  if (routesWait)
    task.make<tile::AwaitInputsOp>();
  Val total = (task.rowEnd() - task.rowBegin()) * c.parts;
  team.each(total, [&](Val i) {
    storeWords(ContractionTile::sliceOf(c, task, task.rowBegin(), i), routes.at(i, 4));
  });
  team.sync();
  Var tilesSoFar(task.i32(0));
  task.loop(0, most, team.size, [&](Val start) {
    Val i = start + team.id, mine = loadWords(routes.at(min(i, total - 1), 4));
    Var counts(task.i32(0, 3));
    auto compare = [&](Val j) {
      Val other = loadWords(routes.at(j, 4)), same = other == mine;
      counts.set(counts.get() + select(join({other < mine, same & (j < i), same}), 1, 0));
    };
    task.when(i < total, [&] { task.loop(0, total, 1, compare, 4); });
    Val rank = counts.get()[1], place = counts.get()[0] + rank;
    Val leads = (i < total) & (rank % shape.rows == 0);
    auto [before, here] = team.scan(select(leads, 1, 0));
    task.when(i < total, [&] { storeWords(task.rowBegin() * c.parts + i, picks.at(place, 4)); });
    task.when(leads, [&] {
      storeWords(join({mine, place, min(counts.get()[2] - rank, shape.rows), task.i32(0)}),
                 table.at(tilesSoFar.get() + before, kEntryBytes));
    });
    tilesSoFar.set(tilesSoFar.get() + here);
  });
  team.once([&] { storeWords(tilesSoFar.get(), tiles); });
  team.sync();
  myRounds =
      ceilDiv(loadWords(tiles) * ceilDiv(c.width, shape.columns) - task.block(), shape.blocks);
}

ContractionTile Streaming::tileOf(Val round) {
  int64_t across = ceilDiv(c.width, shape.columns);
  Val number = numberOf(round);
  ContractionTile::Place place{.columnTile = number % across, .picks = picks};
  if (picks) {
    Val entry = loadWords(table.at(number / across, kEntryBytes), kTileFields);
    place.slice = entry[kTileSlice];
    place.first = entry[kTileFirst];
    place.count = entry[kTileCount];
  } else {
    place.first = task.rowBegin();
    place.count = shape.rows == 1 ? task.i32(1) : task.rowEnd() - task.rowBegin();
    place.part = partOf(round);
    place.slice = ContractionTile::sliceOf(c, task, place.first, place.part);
  }
  return {c, task, shape.rows, shape.columns, place};
}

void Streaming::feedWeights() {
  Baton baton(task);
  bool watches = routesWait && !picks;
  Val route = watches ? task.rowOf(c.routes, task.rowBegin()).at(partOf(task.i32(0)), 4) : Val();
  Val stale = watches ? task.make<tile::PeekOp>(route) : Val();
  task.when(lane == 0, [&] { baton.take([&] { return hasStarted(); }); });
  task.make<tile::SyncWarpOp>();
  if (watches) {
    // Routes are often written well before their launch ends. They cannot be trusted until it has,
    // but they can tell what to bring into L2.
    task.loopWhile([&] { return (task.make<tile::PeekOp>(route) == stale) & (hasStarted() == 0); },
                   [] {});
    int64_t records = std::min(shape.stages * shape.records, c.weight.records);
    task.when((lane < shape.together) & (hasStarted() == 0), [&] {
      task.make<tile::PrefetchOp>(tileOf(task.i32(0)).weightsOf(lane),
                                  static_cast<uint64_t>(c.weight.bytesOfRecords(records)));
    });
  }
  if (routesWait)
    task.make<tile::AwaitInputsOp>();
  task.when(lane < shape.together, [&] {
    int64_t bytes = c.weight.bytesOfRecords(shape.records);
    Cursor cursor(shape, ring, barriers), oldest(shape, ring, barriers);
    Var issued(task.i32(0));
    task.loop(0, myRounds, 1, [&](Val round) {
      ContractionTile tile = tileOf(round);
      forPasses([&](Val firstTile) {
        Val mine = min(firstTile + lane, shape.tiles - 1), weights = tile.weightsOf(mine);
        Val present = (firstTile + lane < shape.tiles) & tile.hasWeights(mine);
        if (uint64_t bytes = c.weight.codebookBytes())
          task.make<tile::PrefetchOp>(tile.codebookOf(mine), bytes);
        forStages(cursor, [&](Val firstRecord) {
          if (shape.stagesInFlight < shape.stages)
            task.when(
                issued.get() == shape.stagesInFlight,
                [&] {
                  oldest.await(kWeights);
                  oldest.advance();
                },
                [&] { issued.set(issued.get() + 1); });
          cursor.await(kEmpty);
          Val full = cursor.barrier(kWeights);
          task.when(
              present,
              [&] {
                task.make<tile::BulkCopyOp>(cursor.stage().at(lane, bytes),
                                            c.weight.recordAt(weights, firstRecord).own, full,
                                            static_cast<uint64_t>(bytes), /*once=*/true);
              },
              [&] { task.make<tile::MbarrierArriveOp>(full); });
        });
      });
    });
    task.when(lane == 0, [&] { baton.pass(); });
    task.loop(0, shape.stages, 1, [&](Val) {
      cursor.await(kEmpty);
      cursor.advance();
    });
  });
  dropBarriers();
}

/// The block's next task uses their memory for data, which a live barrier may overwrite.
void Streaming::dropBarriers() {
  task.make<tile::MbarrierWaitOp>(started, task.i32(0));
  task.make<tile::SyncWarpOp>();
  task.when(lane < shape.stages, [&] {
    for (Barrier kind : {kEmpty, kWeights, kRows})
      task.make<tile::MbarrierDropOp>(barriers.at(lane, 8L * kBarriers).at(8L * kind));
  });
  task.when(lane == 0, [&] { task.make<tile::MbarrierDropOp>(started); });
}

void Streaming::feedRows() {
  task.make<tile::AwaitInputsOp>();
  task.when(lane == 0, [&] { task.make<tile::MbarrierArriveOp>(started); });
  if (shape.wholeInputBytes)
    return;
  // A bulk copy for each row would take longer to issue than the stage lasts.
  int64_t sharers = shape.rows == 1 ? kWarp : 8, chunks = shape.records * kInputRecordBytes / 16;
  Cursor cursor(shape, ring, barriers);
  task.loop(0, myRounds, 1, [&](Val round) {
    ContractionTile tile = tileOf(round);
    SmallVector<std::pair<Val, Val>> rows;
    for (int64_t first = 0; first < shape.rows; first += kWarp / sharers) {
      Val i = lane / sharers + first;
      rows.emplace_back(i,
                        tile.inputAt(tile.inputRow(min(i, tile.count - 1))).at(lane % sharers, 16));
    }
    forPasses([&](Val) {
      forStages(cursor, [&](Val firstRecord) {
        cursor.await(kEmpty);
        // A row that is not there keeps what lay in the ring, and its sums are never read.
        for (auto [i, row] : rows) {
          Val to = cursor.stage()
                       .at(shape.weightBytes)
                       .at(i, shape.inputStride())
                       .at(lane % sharers, 16);
          Val from = row.at(firstRecord, kInputRecordBytes);
          task.when(i < tile.count, [&] {
            for (int64_t chunk = 0; chunk < chunks; chunk += sharers)
              task.when(chunk + sharers > chunks ? lane % sharers < chunks - chunk
                                                 : task.truth(true),
                        [&] {
                          task.make<tile::CopyOp>(to.at(16 * chunk), from.at(16 * chunk),
                                                  task.truth(true));
                        });
          });
        }
        task.make<tile::CopyArriveOp>(cursor.barrier(kRows));
      });
    });
  });
  task.make<tile::CopyWaitOp>();
}

/// Where this lane reads the input for one record of a stage, and one group of eight rows.
Val Streaming::inputAt(Val stage, Val firstRecord, Val record, Val tile, int64_t group) {
  Val row;
  if (!wholeInput) {
    row = stage.at(shape.weightBytes)
              .at(min(lane % kMmaRows, shape.rows - 1), shape.inputStride())
              .at(group * kMmaRows * shape.inputStride());
  } else {
    // Every row of the operand is the one row that there is.
    row = wholeInput.at(firstRecord, kInputRecordBytes);
    if (shape.wholeInputBytes > 2 * c.depth)
      row = row.at(tile / (shape.columns / PackedWeight::kRows) % c.spanned, 2 * c.depth);
  }
  return row.at(record, kInputRecordBytes).at(lane / kMmaRows, 16);
}

void Streaming::multiply(const Cursor &cursor, Val round, Val firstTile) {
  int64_t groups = ceilDiv(shape.rows, kMmaRows), perMember = shape.columns / PackedWeight::kRows;
  Val slice = warp % shape.slices;
  Val own =
      shape.slices == StreamShape::kWarps ? task.i32(0) : warp / shape.slices * shape.tilesPerWarp;
  // Tiles of different parts have different inputs.
  bool sameRows = shape.wholeInputBytes <= 2 * c.depth ||
                  (perMember % shape.tilesPerWarp == 0 && shape.together % shape.tilesPerWarp == 0);
  SmallVector<Var> totals;
  for (int64_t i = 0; i < shape.tilesPerWarp * groups; ++i)
    totals.emplace_back(task.f32(0, 4));

  SmallVector<Fragments, 1> decoders;
  for (int64_t t = 0; t < shape.tilesPerWarp; ++t)
    decoders.emplace_back(
        c.weight, lane,
        c.weight.storage.codebookEntries() == 0
            ? Val()
            : tileOf(round).codebookOf(min(firstTile + own + t, shape.tiles - 1)));

  auto multiplyStage = [&](Val stage, Val firstRecord) {
    auto locate = [&](Operand item) {
      Val number = item.value ? item.value : task.i32(item.integer);
      return std::pair(min(own + number % shape.tilesPerWarp, shape.together - 1),
                       slice + number / shape.tilesPerWarp * shape.slices);
    };
    auto recordOf = [&](Operand item) {
      auto [tile, record] = locate(item);
      return c.weight.recordAt(stage, tile * shape.records + record);
    };
    auto inputOf = [&](Operand item, int64_t group) {
      auto [tile, record] = locate(item);
      return inputAt(stage, firstRecord, record, firstTile + tile, group);
    };
    StreamProducts{c.weight, lane,  shape.items(), decoders, totals,
                   sameRows, zeros, recordOf,      inputOf}
        .add();
  };
  bool allBusy = (StreamShape::kWarps / shape.slices - 1) * shape.tilesPerWarp < shape.together;
  forStages(cursor, [&](Val firstRecord) {
    if (!wholeInput)
      cursor.await(kRows);
    cursor.await(kWeights);
    task.when(allBusy ? task.truth(true) : own < shape.together,
              [&] { multiplyStage(cursor.stage(), firstRecord); });
    // ptxas would arrive with the last loads still in flight, and a bulk copy can overtake them.
    task.make<tile::ProxyFenceOp>();
    task.make<tile::MbarrierArriveOp>(cursor.barrier(kEmpty));
  });

  // A thread has columns g and g + 8 of the rows 2t and 2t + 1.
  Val firstRow = lane % 4 * 2;
  Val mine = sums.at(slice * shape.rows + firstRow, shape.sumStride())
                 .at((firstTile + own) * PackedWeight::kRows + lane / 4, 4);
  for (int64_t t = 0; t < shape.tilesPerWarp; ++t) {
    Val exists = (own + t < shape.together) & (firstTile + own + t < shape.tiles);
    task.when(exists & (firstRow < shape.rows), [&] {
      for (int64_t i = 0; i < 4 * groups; ++i) {
        int64_t row = i / 4 * kMmaRows + i % 2, column = t * PackedWeight::kRows + i / 2 % 2 * 8;
        if (row >= shape.rows)
          continue;
        // Unless the rows fill their groups, some threads have one too many.
        bool allFit = shape.rows == 1 || shape.rows % kMmaRows == 0;
        task.when(allFit ? task.truth(true) : firstRow < shape.rows - row, [&] {
          store(totals[t * groups + i / 4].get()[i % 4],
                mine.at(row * shape.sumStride() + 4 * column), task.ops.getF32Type());
        });
      }
    });
  }
}

Val Streaming::sumOfSlices(Val row, ArrayRef<Index> columns) {
  Val total;
  for (int64_t slice = 0; slice < shape.slices; ++slice) {
    Val part = gather(sums.at(row + slice * shape.rows, shape.sumStride()), task.ops.getF32Type(),
                      columns, 4);
    total = total ? total + part : part;
  }
  return roundTo(total * c.weight.sumFactor(), elementOf(ContractOp(c.members[0])));
}

void Streaming::runEpilogue(Val round) {
  ContractionTile tile = tileOf(round);
  if (shape.sharers == 1)
    return tile.runEpilogue(
        [&](Val i, ArrayRef<Index> columns) { return sumOfSlices(i, columns); });

  // The sums of one unit meet in memory, member by member.
  constexpr int64_t kLanes = 4;
  Type f32 = task.ops.getF32Type();
  int64_t unitColumns = c.count() * c.unit, units = c.width / c.unit;
  int64_t perRow = c.count() * shape.columns / kLanes;
  Val unit = numberOf(round) / shape.sharers;
  Val meeting = task.buffer(writing(c.tiling.temporary(4 * units * unitColumns, true)))
                    .at(unit, 4 * shape.rows * unitColumns);
  task.team.each(tile.count * perRow, [&](Val item) {
    Index own = Index(item % perRow, perRow) * kLanes;
    Index column = own / shape.columns * c.unit + own % shape.columns +
                   Index(numberOf(round) % shape.sharers, shape.sharers) * shape.columns;
    Val to = addressOf(meeting.at(item / perRow, 4 * unitColumns), f32, column);
    store(sumOfSlices(item / perRow, adjacent(own, kLanes)), unlessRehearsing(task, to), f32);
  });
  lastToArrive(task, arrivalCounter(task, unit), task.i32(shape.sharers), [&] {
    ContractionTile::Place whole{unit, task.rowBegin(), tile.count, task.i32(0)};
    ContractionTile(c, task, shape.rows, c.unit, whole)
        .runEpilogue([&](Val i, ArrayRef<Index> columns) {
          return gather(meeting.at(i, 4 * unitColumns), f32, columns, unitColumns);
        });
  });
}

void Streaming::consume() {
  if (shape.wholeInputBytes)
    wholeInput = task.allocate(shape.wholeInputBytes);
  bool rehearsal = shape.rows == 1 && c.tiling.choose("rehearse", {1, 0});
  Cursor cursor(shape, ring, barriers);
  runRounds(task, myRounds, rehearsal, [&](Val round) {
    if (wholeInput)
      task.when(myRounds.value && c.parts == c.spanned ? round <= 0 : task.truth(true), [&] {
        tileOf(max(round, 0))
            .runPrologue(wholeInput, task.ops.getBF16Type(), shape.wholeInputBytes);
      });
    sums = task.allocate(shape.sumBytes());
    task.when(rehearsal ? task.real : task.truth(true),
              [&] { forPasses([&](Val firstTile) { multiply(cursor, round, firstTile); }); });
    task.team.sync();

    runEpilogue(max(round, 0));
    if (rehearsal || myRounds.value)
      task.team.sync();
  });
}

void Streaming::emit() {
  joinRelay(task);
  if (shape.rows == 1 && c.weight.line) {
    zeros = task.allocate(16);
    task.team.once([&] { storeWords(task.i32(0, 4), zeros); });
  }
  task.blockThreads = kRelayThreads;
  task.scratchRoom = std::max(task.scratchRoom, task.scratchTop + shape.wholeInputBytes +
                                                    shape.sumBytes() + sortingBytes(c));
  // The contraction that takes the same routes next reads them before its own wait.
  task.startsLate = routesWait;
  task.weightBytes = c.count() * c.parts * c.weight.tiles * c.weight.tileBytes();
  task.setGrid(shape.blocks, 1, 0, 1);

  task.when(task.team.id < shape.stages, [&] {
    std::array<int64_t, kBarriers> arrivals = {kRelayTeam, shape.together, kWarp};
    for (Barrier kind : {kEmpty, kWeights, kRows})
      task.make<tile::MbarrierInitOp>(barriers.at(task.team.id, 8L * kBarriers).at(8L * kind),
                                      static_cast<uint64_t>(arrivals.at(kind)));
    task.team.once([&] { task.make<tile::MbarrierInitOp>(started, uint64_t{1}); });
    task.make<tile::ProxyFenceOp>();
  });
  if (mostPicks(c) > 0) {
    withFeeders(task, [&] { sortPicks(); });
  } else {
    withFeeders(task, [&] { task.team.sync(); });
    if (shape.rounds > shape.blocks)
      myRounds = ceilDiv(shape.rounds - task.block(), shape.blocks);
  }
  task.when(
      warp >= StreamShape::kWarps,
      [&] { task.when(warp == StreamShape::kWarps, [&] { feedWeights(); }, [&] { feedRows(); }); },
      [&] { consume(); });
  // Outside a relay, no kernel around the task does this.
  if (task.scratchBytes > relayScratch(task.target)) {
    OpBuilder::InsertionGuard guard(task.ops);
    task.ops.setInsertionPointToStart(&task.function.front());
    openBlockBarrier({task, task.function.getArgument(tile::kScratch)});
  }
}

} // namespace

void scheduleStreaming(const Contraction &contraction) { Streaming(contraction).emit(); }

} // namespace tenon::backend
