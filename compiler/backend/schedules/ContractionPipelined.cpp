// A contraction of many rows. The weights are the left operand of `wgmma`, so they are decoded in
// registers, in any format; the rows are the right operand, so they can be gathered by their
// routes.
//
// A block stays on its core and takes tile after tile. One warpgroup loads, two multiply, and one
// runs the epilogue of the tile before, so the tensor cores stop only to put their sums down.
// When there are too few tiles to fill the chip, several blocks share the depth of each.
#include "compiler/backend/schedules/Contraction.h"
#include "compiler/backend/schedules/Fragments.h"
#include "compiler/backend/schedules/Roles.h"
#include "compiler/backend/tiling/Relay.h"

namespace tenon::backend {
namespace {

constexpr int64_t kWarpColumns = PackedWeight::kRows, kGroupColumns = 4 * kWarpColumns;
constexpr int64_t kShortest = 32, kMostSharedSums = 16384;
// In cycles, measured on an H100.
constexpr int64_t kProductsPerCycle = 2048, kBytesPerCycle = 40, kPerRecord = 64;
constexpr int64_t kResultsPerCycle = 4, kPerMeeting = 3000, kPerSharer = 200;

/// How a step is cut up. `sharers` blocks have `records` records each of a tile, but the last may
/// have fewer.
struct Cutting {
  Val height, sharers, records;
};

struct Shape {
  explicit Shape(const Contraction &c);

  /// The way that ends the step soonest.
  Cutting cut(Task &task) const;
  int64_t across() const { return c.parts * ceilDiv(c.count() * c.width, columns); }
  int64_t recordCycles(int64_t height) const;
  int64_t sharerCycles(int64_t height) const {
    return kPerSharer + 4 * height * columns / kBytesPerCycle;
  }
  /// Any more would take longer to add up than they save.
  int64_t mostSharers(int64_t height) const;
  /// Those that a shared tile can have. It may be the last of taller ones.
  ArrayRef<int64_t> sharedHeights() const {
    ArrayRef<int64_t> lower = heights;
    while (!lower.empty() && mostSharers(lower.back()) == 1)
      lower = lower.drop_back();
    return lower;
  }
  int64_t stageBytes(int64_t height) const { return weightBytes + height * Panels::kRowBytes; }

  const Contraction &c;
  Type element;
  /// The tensor cores truncate their sums. That shows beside the precision of float32 weights, so
  /// with those they sum only one record at a time.
  bool precise;
  /// Each of `groups` warpgroups multiplies `strips` strips of 64 columns.
  int64_t groups, strips, columns;
  /// The heights that there is code for, ascending.
  SmallVector<int64_t> heights;
  int64_t weightBytes, resultStride;
};

Shape::Shape(const Contraction &c)
    : c(c), element(elementOf(ContractOp(c.members[0]))), precise(c.weight.terms() > 1),
      groups(c.count() * c.width <= kGroupColumns ? 1 : kWidestTile / kGroupColumns), strips(1) {
  if (!element.isBF16())
    element = Float32Type::get(element.getContext());
  // A tall tile decodes each weight for more rows, but a route seldom has that many.
  bool wide =
      c.routes && c.weight.recordBytes < Panels::bytes(PackedWeight::kRows, PackedWeight::kColumns);
  if (!precise && element.isBF16() && c.count() * c.width % (2 * kWidestTile) == 0)
    strips = c.tiling.choose("strips", {wide ? 2 : 1, wide ? 1 : 2});
  columns = groups * strips * kGroupColumns;

  // Bounded by the registers for the sums, and by the scratch for the results.
  int64_t tallest = precise ? 64 / groups : element.isBF16() && groups > 1 ? 256 / strips : 128;
  int64_t step = std::max(tallest / 4, kShortest);
  if (tallest > 2 * step)
    tallest = c.tiling.choose("tile_rows", {tallest, tallest - step});
  if (step > kShortest)
    heights.push_back(kShortest);
  for (int64_t height = step; height <= tallest; height += step)
    heights.push_back(height);

  weightBytes = roundUp(columns / kWarpColumns * c.weight.loneBytes(), Panels::kAlignment);
  // The padding spreads the rows of a fragment over the banks.
  resultStride = bytesOf(element, columns) + 16;
}

int64_t Shape::recordCycles(int64_t height) const {
  int64_t products = height * columns * PackedWeight::kColumns * c.weight.terms();
  return std::max(products / kProductsPerCycle, stageBytes(height) / kBytesPerCycle) + kPerRecord;
}

int64_t Shape::mostSharers(int64_t height) const {
  int64_t whole = recordCycles(height) * c.weight.records;
  int64_t ratio = whole / sharerCycles(height);
  int64_t best = std::min(static_cast<int64_t>(std::sqrt(ratio)), c.tiling.target.cores / across());
  bool pays = best > 1 && whole / best + best * sharerCycles(height) + kPerMeeting < whole;
  return pays && !c.routes && height * columns <= kMostSharedSums ? best : 1;
}

Cutting Shape::cut(Task &task) const {
  int64_t cores = task.target.cores, records = c.weight.records;
  Val rows = task.rowEnd() - task.rowBegin();
  Cutting best{task.i32(heights.back()), task.i32(1), task.i32(records)};
  if (c.routes) {
    // Short tiles leave room for more stages, but most routes should need only one.
    for (int64_t height : llvm::reverse(ArrayRef(heights).drop_back()))
      best.height = select(rows * c.parts * 2 <= height * c.slices(), height, best.height);
    return best;
  }
  Val least = task.f32(kInfinity);
  auto offer = [&](int64_t height, Val waves, Val sharers, Val each) {
    auto real = [&](Val number) { return task.make<arith::SIToFPOp>(least.type(), number); };
    // Only the last epilogue is not hidden.
    Val end = select(sharers > 1, sharers * sharerCycles(height) + kPerMeeting, 0) +
              height * columns / kResultsPerCycle;
    Val cycles = fma(real(waves), real(each * recordCycles(height)), real(end));
    Val better = cycles < least;
    best = {select(better, height, best.height), select(better, sharers, best.sharers),
            select(better, each, best.records)};
    least = min(cycles, least);
  };
  for (int64_t height : llvm::reverse(heights)) {
    Val tiles = ceilDiv(rows, height) * across(), waves = ceilDiv(tiles, cores);
    offer(height, waves, task.i32(1), task.i32(records));
    if (mostSharers(height) == 1)
      continue;
    Val most = min(max(cores / tiles, 1), mostSharers(height)),
        each = (most + (records - 1)) / most;
    offer(height, waves, (each + (records - 1)) / each, each);
  }
  return best;
}

class Pipelined {
public:
  explicit Pipelined(const Contraction &c)
      : c(c), shape(c), tallest(shape.heights.back()),
        sorted(c.routes ? scheduleSorting(c.tiling, c.routes, c.slices(), kShortest,
                                          [&](Task &task) { return shape.cut(task).height; })
                        : decltype(sorted)()),
        task(c.tiling.add(c.describe("wgmma"), (shape.groups + 2) * kWarpgroup)),
        cutting(shape.cut(task)), firstRecord(task.block() % cutting.sharers * cutting.records),
        records(min(c.weight.records - firstRecord, cutting.records)) {}

  void emit();

private:
  Val weightsIn(Val stage) const { return ring.at(stage * stageBytes, 1); }
  Val inputsIn(Val stage) const { return weightsIn(stage).at(shape.weightBytes); }

  /// Visits each tile that this block takes, which is at most one if it `shares`.
  void forEachTile(function_ref<void(ContractionTile &)> visit, bool shares = false);
  void load(const ContractionTile &tile);
  /// With the least of `heights` that holds the tile's rows.
  void multiply(const ContractionTile &tile, ArrayRef<int64_t> heights, bool shares);
  void multiply(const ContractionTile &tile, int64_t rows, bool shares);
  void meet(ArrayRef<Var> sums);
  void putDown(Val sums, Val to);
  void finish(ContractionTile &tile);

  const Contraction &c;
  Shape shape;
  int64_t tallest;
  /// For routed rows: the picks in order, and a table of the tiles.
  std::pair<BufferUse, BufferUse> sorted;
  Task &task;
  Cutting cutting;
  /// This block's share of the depth.
  Val firstRecord, records;
  Val ring, stageBytes, results;
  /// Where sharers put their sums, and a word that says whether the results are whole.
  std::optional<BufferUse> meeting;
  Val whole;
  std::optional<Handoff> loaded, summed;
};

void Pipelined::forEachTile(function_ref<void(ContractionTile &)> visit, bool shares) {
  int64_t columns = shape.columns / c.count(), columnTiles = ceilDiv(c.width, columns);
  int64_t across = columnTiles * (c.routes ? 1 : c.parts);
  Val height = cutting.height;
  Val rowTiles = c.routes ? loadWords(task.buffer(sorted.second).at(4L * kTileTotal))
                          : (task.rowEnd() - task.rowBegin() + height - 1) / height;
  auto take = [&](Val number) {
    auto [rowTile, column] = inBands(number, rowTiles, across);
    ContractionTile::Place place{.columnTile = column % columnTiles};
    if (c.routes) {
      Val entry = loadWords(task.buffer(sorted.second).at(rowTile, 4L * kTileFields), kTileFields);
      place.slice = entry[kTileSlice], place.first = entry[kTileFirst];
      place.count = entry[kTileCount], place.picks = task.buffer(sorted.first);
    } else {
      place.first = task.rowBegin() + rowTile * height;
      place.count = min(task.rowEnd() - place.first, height);
      place.slice = place.part = c.parts == 1 ? task.i32(0) : column / columnTiles;
    }
    ContractionTile tile(c, task, tallest, columns, place);
    visit(tile);
  };
  Val first = task.block() / cutting.sharers;
  if (shares)
    task.when(first < rowTiles * across, [&] { take(first); });
  else
    task.loop(first, rowTiles * across, task.target.cores, take);
}

void Pipelined::load(const ContractionTile &tile) {
  constexpr int64_t kRowsAtOnce = kWarpgroup / Panels::kChunks;
  Val thread = task.team.id, chunk = thread % Panels::kChunks, firstRow = thread / Panels::kChunks;
  SmallVector<Val> inputs;
  for (int64_t row = 0; row < tile.rows; row += kRowsAtOnce)
    inputs.push_back(tile.inputRow(c.routes ? min(firstRow + row, tile.count - 1) : firstRow));
  // The copies of the weights are spread over the warps.
  Val mine = thread / kWarp + thread % kWarp * 4, present = tile.hasWeights(mine);
  Val weights = tile.weightsOf(min(mine, tile.weightTiles() - 1));
  Val rowsLeft = tile.count - firstRow;

  task.loop(firstRecord, firstRecord + records, 1, [&](Val record) {
    Val stage = loaded->awaitEmpty();
    PackedWeight::Record source = c.weight.recordAt(weights, record);
    PackedWeight::Record slot =
        c.weight.loneRecord(weightsIn(stage).at(mine, c.weight.loneBytes()));
    auto copy = [&](Val to, Val from, uint64_t bytes) {
      task.when(
          present,
          [&] { task.make<tile::BulkCopyOp>(to, from, loaded->fullBarrier(stage), bytes, false); },
          [&] { loaded->publish(stage); });
    };
    task.when(mine < tile.weightTiles(), [&] {
      copy(slot.own, source.own, c.weight.recordBytes);
      if (c.weight.run > 1)
        copy(slot.shared, source.shared, c.weight.runBytes);
    });
    // Whatever lies past the last row spoils only sums that nobody reads.
    Val to = Panels{inputsIn(stage), tile.rows}.chunkAt(firstRow, chunk);
    Val start = tile.inputAt(task.i32(0)).at(chunk, 16);
    int64_t rowStride = rowBytes(c.input);
    for (int64_t row = 0; row < tile.rows; row += kRowsAtOnce) {
      // A sum of 32 bits takes half the registers of an address.
      Val from = start.at(inputs[row / kRowsAtOnce] * c.weight.records + record, Panels::kRowBytes);
      from = c.routes ? from : from.at(row * rowStride);
      task.when(rowsLeft > row, [&] {
        task.make<tile::CopyOp>(to.at(row * Panels::kRowBytes), from, task.truth(true));
      });
    }
    loaded->publishCopies(stage);
  });
}

void Pipelined::multiply(const ContractionTile &tile, ArrayRef<int64_t> heights, bool shares) {
  if (heights.size() == 1)
    return multiply(tile, heights.front(), shares);
  task.when(
      tile.count <= heights.front(), [&] { multiply(tile, heights.front(), shares); },
      [&] { multiply(tile, heights.drop_front(), shares); });
}

void Pipelined::multiply(const ContractionTile &tile, int64_t rows, bool shares) {
  int64_t pieces = ceilDiv(rows, kWidestWgmma), pieceRows = rows / pieces;
  SmallVector<Var, 2> sums;
  for (int64_t i = 0; i < shape.strips * pieces; ++i)
    sums.emplace_back(task.f32(0, pieceRows / 2));
  Var total = shape.precise ? Var(task.f32(0, rows / 2)) : Var();
  auto weightTile = [&](int64_t strip) { return task.team.id / kWarp + strip * 4 * shape.groups; };
  SmallVector<Fragments, 2> decoders;
  for (int64_t strip = 0; strip < shape.strips; ++strip)
    decoders.emplace_back(c.weight, task.team.id % kWarp, tile.codebookOf(weightTile(strip)));

  // A step is half a record of one strip. It is decoded while the step before is multiplied, into
  // the registers that the one before that has just finished reading.
  auto decode = [&](Val stage, int64_t step) {
    SmallVector<Val> operands;
    Val record = weightsIn(stage).at(weightTile(step / 2), c.weight.loneBytes());
    for (const auto &term : decoders[step / 2].values(c.weight.loneRecord(record)))
      llvm::append_range(operands, ArrayRef(term).slice(step % 2 * 2, 2));
    return join(operands);
  };
  auto start = [&](Val stage, int64_t step, Val operands) {
    auto mine = ArrayRef(sums).slice(step / 2 * pieces, pieces);
    Panels input{inputsIn(stage), tallest};
    for (const Var &piece : mine)
      task.make<tile::WgmmaBeginOp>(piece);
    for (int64_t i = 0; i < operands.lanes() / 4; ++i)
      for (int64_t piece = 0; piece < pieces; ++piece)
        task.make<tile::WgmmaOp>(mine[piece], operands.slice(4 * i, 4),
                                 input.descriptor(piece * pieceRows, step % 2 * 32 + i % 2 * 16),
                                 task.truth(!shape.precise || step + i > 0), false);
    task.make<tile::WgmmaCommitOp>();
    if (step > 0)
      task.make<tile::WgmmaWaitOp>(uint64_t{1});
  };
  Var next(loaded->awaitFull()), ahead(decode(next.get(), 0));
  Operand depth = shares ? Operand(records) : Operand(c.weight.records);
  task.loop(0, depth, 1, [&](Val record) {
    Val stage = next.get();
    for (int64_t step = 0; step < 2 * shape.strips; ++step)
      start(stage, step, step == 0 ? ahead.get() : decode(stage, step));
    task.when(record + 1 < depth, [&] { next.set(loaded->awaitFull()); });
    ahead.set(decode(next.get(), 0));
    // If a step ran on into the next turn, ptxas would keep its registers from all other heights.
    for (const Var &piece : sums)
      task.make<tile::WgmmaFinishOp>(piece);
    // The next bulk copy needs no fence: every load from this stage fed a `wgmma` that has ended.
    loaded->release(stage);
    if (shape.precise)
      total.set(total.get() + sums[0].get());
  });

  if (shape.precise)
    sums = {total};
  if (shares)
    meet(sums);
  Val stage = summed->awaitEmpty();
  for (int64_t i = 0; i < std::ssize(sums); ++i)
    putDown(sums[i].get() * c.weight.sumFactor(),
            results.at(weightTile(i / pieces), bytesOf(shape.element, kWarpColumns))
                .at(i % pieces * pieceRows * shape.resultStride));
  summed->publish(stage);
}

/// Gives the last sharer of a tile the sums of all, added in their order.
void Pipelined::meet(ArrayRef<Var> sums) {
  constexpr int64_t kLanes = 4, kLanesInFlight = 64;
  Type f32 = task.ops.getF32Type();
  int64_t lanes = sums[0].get().lanes(), all = std::ssize(sums) * lanes;
  auto placeOf = [&](Val block, int64_t lane) {
    return task.buffer(writing(*meeting))
        .at(block, 4 * kMostSharedSums)
        .at(task.team.id, 4 * kLanes)
        .at(4 * lane * task.team.size);
  };
  auto add = [&](Val block) {
    for (int64_t first = 0; first < all; first += lanes) {
      SmallVector<Val> parts;
      for (int64_t lane = 0; lane < lanes; lane += kLanes)
        parts.push_back(backend::load(placeOf(block, first + lane), f32, kLanes));
      sums[first / lanes].set(sums[first / lanes].get() + join(parts));
    }
  };
  for (int64_t lane = 0; lane < all; lane += kLanes)
    store(sums[lane / lanes].get().slice(lane % lanes, kLanes), placeOf(task.block(), lane), f32);
  Val tile = task.block() / cutting.sharers;
  lastToArrive(task, arrivalCounter(task, tile), cutting.sharers, [&] {
    task.team.once([&] { storeWords(task.i32(1), whole); });
    for (const Var &piece : sums)
      piece.set(task.f32(0, lanes));
    task.loop(tile * cutting.sharers, (tile + 1) * cutting.sharers, 1, add,
              std::max<int64_t>(kLanesInFlight / all, 1));
  });
}

/// A thread has columns g and g + 8 of the rows 2t and 2t + 1 of every eight.
void Pipelined::putDown(Val sums, Val to) {
  Val lane = task.team.id % kWarp;
  int64_t stride = shape.resultStride;
  if (shape.element.isBF16()) {
    Val mine = to.at(lane / 16 * 8 + lane % 8, stride).at(lane / 8 % 2, 16);
    for (int64_t row = 0; row < 2 * sums.lanes(); row += 16)
      task.make<tile::StoreMatrixOp>(mine.at(row * stride), packPairs(sums.slice(row / 2, 8)));
    return;
  }
  Val mine = to.at(lane % 4 * 2, stride).at(lane / 4, 4);
  for (int64_t i = 0; i < sums.lanes(); ++i)
    store(sums[i], mine.at((i / 4 * 8 + i % 2) * stride + i / 2 % 2 * 4 * 8), shape.element);
}

void Pipelined::finish(ContractionTile &tile) {
  Val stage = summed->awaitFull();
  if (meeting)
    tile.count = tile.count * loadWords(whole);
  tile.runEpilogue([&](Val i, ArrayRef<Index> columns) {
    Val sums = gather(results.at(i, shape.resultStride), shape.element, columns,
                      128 / bitsOf(shape.element));
    Type wanted = elementOf(ContractOp(c.members[0]));
    return wanted == shape.element ? sums : roundTo(sums, wanted);
  });
  summed->release(stage);
}

void Pipelined::emit() {
  task.weightBytes = c.count() * c.parts * c.weight.tiles * c.weight.tileBytes();
  task.setGrid(task.target.cores, 1, 0, 1);

  // The epilogue gets scratch for a few rows, and then what is too little for another stage.
  constexpr int64_t kEpilogueRows = 16, kEpilogueBytes = 32L * 1024, kMargin = 4096;
  int64_t perUnit = c.epilogueBytes(task);
  int64_t perRow = perUnit * ceilDiv(shape.columns / c.count(), c.unit);
  int64_t room = task.target.scratchBytes - tallest * shape.resultStride - kMargin -
                 std::max(perRow, std::min(perRow * kEpilogueRows, kEpilogueBytes));
  int64_t most = std::clamp<int64_t>(room / shape.stageBytes(tallest), 2, Handoff::kMostStages);
  int64_t ringBytes =
      shape.stageBytes(tallest) * c.tiling.choose("stages", {most, std::max<int64_t>(most - 1, 2)});
  ring = task.allocate(ringBytes, Panels::kAlignment);
  results = task.allocate(tallest * shape.resultStride);
  if (!shape.sharedHeights().empty()) {
    meeting = c.tiling.temporary(4 * kMostSharedSums * task.target.cores, false);
    whole = task.allocate(4);
    task.team.once([&] { storeWords(select(cutting.sharers == 1, 1, 0), whole); });
  }
  stageBytes = cutting.height * Panels::kRowBytes + shape.weightBytes;
  int64_t multipliers = shape.groups * kWarpgroup;
  loaded.emplace(task, min(ringBytes / stageBytes, Handoff::kMostStages),
                 kWarpgroup + shape.columns / kWarpColumns * (c.weight.run > 1 ? 2 : 1),
                 multipliers);
  summed.emplace(task, 1, multipliers, kWarpgroup);
  task.team.sync();
  task.awaitInputs();

  auto multiplyTiles = [&](bool shares) {
    ArrayRef<int64_t> heights = shares ? shape.sharedHeights() : ArrayRef(shape.heights);
    forEachTile([&](auto &tile) { multiply(tile, heights, shares); }, shares);
  };
  // With a meeting in the loop over tiles, ptxas would use no uniform registers in it.
  auto multiplyAll = [&] {
    if (!meeting)
      return multiplyTiles(false);
    task.when(cutting.sharers == 1, [&] { multiplyTiles(false); }, [&] { multiplyTiles(true); });
  };
  auto loadAll = [&] {
    forEachTile([&](auto &tile) { load(tile); });
    task.make<tile::CopyWaitOp>();
  };
  auto finishAll = [&] { forEachTile([&](auto &tile) { finish(tile); }); };
  runRoles(task, {{shape.groups, shape.groups == 1 ? 232 : 184, multiplyAll},
                  {1, 48, loadAll},
                  {1, 0, finishAll}});
}

} // namespace

void schedulePipelined(const Contraction &contraction) { Pipelined(contraction).emit(); }

} // namespace tenon::backend
