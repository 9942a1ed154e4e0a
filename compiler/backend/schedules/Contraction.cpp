#include "compiler/backend/schedules/Contraction.h"

#include "compiler/backend/schedules/Schedules.h"

#include <fmt/format.h>

#include <numeric>

namespace tenon::backend {

/// Blocks that run together take this many row tiles, so that both operands stay in L2.
constexpr int64_t kRowTilesTogether = 8;

static WeightOp weightOf(ContractOp op) { return op.getWeight().getDefiningOp<WeightOp>(); }

static WeightOrder chooseOrder(const Target &target, ContractOp op) {
  bool tensorCores = target.gpu && elementOf(op.getInput()).isBF16() &&
                     op.getWeight().getType().getShape().back() % PackedWeight::kColumns == 0;
  return tensorCores ? WeightOrder::Fragments : WeightOrder::Panels;
}

Contraction::Contraction(Tiling &tiling, FusedOp fused)
    : tiling(tiling), fused(fused), members(fused.getOps<ContractOp>()),
      input(members[0].getInput()), routes(members[0].getRoutes()), parts(partsOf(members[0])),
      width(widthOf(members[0]) / parts), depth(members[0].getWeight().getType().getShape().back()),
      weight(weightOf(members[0]), chooseOrder(tiling.target, members[0]), routes ? 1 : parts,
             tiling.symbols) {
  int64_t piece = widthOf(members[0]) / fused.getSegmentsAttr().getInt();
  unit = roundUp(kWidestTile / count() % piece == 0 ? piece : width, PackedWeight::kRows);
}

std::string Contraction::describe(StringRef schedule) const {
  return fmt::format("{}{}_{}x{}", routes ? "routed_" : "", schedule.str(),
                     count() * width * (routes ? 1 : parts), depth);
}

bool Contraction::hasPrologue() const {
  return withoutReshapes(input).getParentRegion() == &FusedOp(fused).getBody();
}

static int64_t slicesOf(const Contraction &c) {
  return c.routes ? weightOf(c.members[0]).getType().getDimSize(0) : 1;
}

ContractionTile::ContractionTile(const Contraction &c, StringRef schedule, int64_t threads,
                                 int64_t rows, int64_t columns)
    : contraction(c),
      sorted(c.routes && rows > 1
                 ? std::optional(scheduleSorting(c.tiling, c.routes, slicesOf(c), rows))
                 : std::nullopt),
      task(c.tiling.add(c.describe(schedule), threads)), rows(rows), columns(columns),
      columnTiles(ceilDiv(c.width, columns)) {
  task.weightBytes = c.count() * c.parts * c.weight.tiles * c.weight.tileBytes();
  int64_t across = columnTiles * (sorted ? 1 : c.parts);
  int64_t scale = sorted ? c.parts : 1, extra = sorted ? slicesOf(c) : 0;
  task.setGrid(across, rows, scale, extra);

  Val rowTile = task.block() / across, place = task.block() % across;
  if (!c.tiling.fewRows()) {
    Val rowTiles = ceilDiv((task.rowEnd() - task.rowBegin()) * scale, rows) + extra;
    Val band = task.block() / (kRowTilesTogether * across) * kRowTilesTogether;
    Val height = min(rowTiles - band, kRowTilesTogether);
    Val within = task.block() % (kRowTilesTogether * across);
    rowTile = band + within % height;
    place = within / height;
  }
  columnTile = place % columnTiles;
  if (sorted || (c.routes && !routesAreSettled(c.members[0])))
    awaitInputs();
  if (sorted) {
    Val entry = loadWords(task.buffer(sorted->second).at(rowTile, 4L * kTileFields), kTileFields);
    slice = entry[kTileSlice], first = entry[kTileFirst], count = entry[kTileCount];
    return;
  }
  part = c.parts == 1 ? task.i32(0) : place / columnTiles;
  first = task.rowBegin() + rowTile * rows;
  count = rows == 1 ? task.i32(1) : min(task.rowEnd() - first, rows);
  // Groups lie one after the other, as the slices of a routed weight do.
  slice = !c.routes
              ? part
              : min(max(loadWords(task.rowOf(c.routes, first).at(part, 4)), 0), slicesOf(c) - 1);
}

void ContractionTile::awaitInputs() {
  if (!std::exchange(awaited, true))
    task.awaitInputs(!contraction.streams());
}

std::pair<Val, Val> ContractionTile::locate(Val i) const {
  if (!sorted)
    return {rows == 1 ? first : first + i, part};
  Val pick = loadWords(task.buffer(sorted->first).at(first + i, 4));
  return {pick / contraction.parts, pick % contraction.parts};
}

Val ContractionTile::inputRow(Val i) const {
  auto [row, itsPart] = locate(i);
  return widthOf(contraction.input) == contraction.depth ? row : row * contraction.parts + itsPart;
}

Val ContractionTile::inputAt(Val inputRow) const {
  return task.buffer({BufferUse::Tensor, storedAs(contraction.input)})
      .at(inputRow, bytesOf(elementOf(contraction.input), contraction.depth));
}

Val ContractionTile::hasWeights(Val tile) const {
  int64_t perMember = columns / PackedWeight::kRows;
  if (contraction.weight.tiles % perMember == 0)
    return task.truth(true);
  return columnTile * perMember + tile % perMember < contraction.weight.tiles;
}

Val ContractionTile::weightsOf(Val tile) const {
  const PackedWeight &weight = contraction.weight;
  int64_t perMember = columns / PackedWeight::kRows;
  Val base;
  for (int64_t member = 0; member < contraction.count(); ++member) {
    Val own = task.buffer(
        {BufferUse::Packed, weightOf(contraction.members[member]).getResult(), weight.number()});
    base = base ? select(tile >= member * perMember, own, base) : own;
  }
  Val number = select(hasWeights(tile), columnTile * perMember + tile % perMember, 0);
  return base.at(slice * weight.tiles + number, weight.tileBytes());
}

void ContractionTile::runPrologue(Val stage, Type element, int64_t stride) {
  const Contraction &c = contraction;
  int64_t top = task.scratchTop, segments = widthOf(c.input) / c.depth;
  RowProgram prologue(task, c.fused);
  prologue.demand(c.input, [&](const Slot &slot, const Index &column, Val lanes) {
    store(lanes, addressOf(stage.at(slot.number, stride), element, column % c.depth), element);
  });
  prologue.run(segments, rows, count, [&](Slot &slot) {
    auto [row, itsPart] = locate(slot.number);
    slot.row = row;
    slot.segment = Index(itsPart, segments);
  });
  task.team.sync();
  task.scratchTop = top;
}

void ContractionTile::runEpilogue(function_ref<Val(Val, ArrayRef<Index>)> sums) {
  const Contraction &c = contraction;
  int64_t piece = c.width <= columns ? c.width : std::gcd(columns, c.width);
  int64_t perTile = std::min(columns, c.width) / piece, perPart = c.width / piece;
  RowProgram epilogue(task, c.fused);
  for (int64_t member = 0; member < c.count(); ++member) {
    epilogue.provide(
        ContractOp(c.members[member]), [&, member](const Slot &slot, ArrayRef<Index> local) {
          Index start = Index(slot.number % perTile, perTile) * piece + member * columns;
          return sums(slot.number / perTile,
                      mapColumns(local, [&](const Index &column) { return start + column; }));
        });
  }
  epilogue.demandEffects();
  epilogue.run(c.parts * perPart, rows * perTile, count * perTile, [&](Slot &slot) {
    auto [row, itsPart] = locate(slot.number / perTile);
    Val segment = columnTile * perTile + slot.number % perTile;
    if (perPart % perTile != 0)
      slot.valid = segment < perPart;
    slot.row = row;
    slot.segment =
        Index(itsPart, c.parts) * perPart + Index(select(slot.valid, segment, 0), perPart);
  });
}

std::pair<BufferUse, BufferUse> scheduleSorting(Tiling &tiling, Value routes, int64_t slices,
                                                int64_t rowsPerTile) {
  int64_t parts = widthOf(routes), entryBytes = 4L * kTileFields;
  BufferUse picks = tiling.temporary(4 * parts, true);
  // A buffer that grows with the rows has room for at least 256 of them.
  BufferUse tiles = tiling.temporary(
      ceilDiv(entryBytes * parts, rowsPerTile) + ceilDiv(entryBytes * (slices + 1), 256), true);
  Task &task = tiling.add("sort_routes", 1024);
  const Team &team = task.team;
  task.setGrid(1, 1, 0, 1);
  task.awaitInputs();

  Val cursors = task.allocate(4 * slices), table = task.buffer(writing(tiles));
  Val total = (task.rowEnd() - task.rowBegin()) * parts;
  auto claim = [&](Val i) {
    Val route = loadWords(task.rowOf(routes, task.rowBegin()).at(i, 4));
    return team.addTo(cursors.at(min(max(route, 0), slices - 1), 4), task.i32(1));
  };
  team.each(slices, [&](Val slice) { storeWords(task.i32(0), cursors.at(slice, 4)); });
  team.sync();
  team.each(total, claim, 4);
  team.sync();

  Var picksSoFar(task.i32(0)), tilesSoFar(task.i32(0));
  task.loop(0, slices, team.size, [&](Val start) {
    Val slice = start + team.id, cursor = cursors.at(slice, 4);
    Var count(task.i32(0));
    task.when(slice < slices, [&] { count.set(loadWords(cursor)); });
    auto [picksBefore, picksHere] = team.scan(count.get());
    auto [tilesBefore, tilesHere] = team.scan(ceilDiv(count.get(), rowsPerTile));
    Val first = picksSoFar.get() + picksBefore;
    task.when(slice < slices, [&] { storeWords(first, cursor); });
    task.loop(0, count.get(), rowsPerTile, [&](Val done) {
      storeWords(join({slice, first + done, min(count.get() - done, rowsPerTile), task.i32(0)}),
                 table.at(tilesSoFar.get() + tilesBefore + done / rowsPerTile, entryBytes));
    });
    picksSoFar.set(picksSoFar.get() + picksHere);
    tilesSoFar.set(tilesSoFar.get() + tilesHere);
  });
  team.each(ceilDiv(total, rowsPerTile) + slices - tilesSoFar.get(), [&](Val spare) {
    storeWords(task.i32(0, kTileFields), table.at(tilesSoFar.get() + spare, entryBytes));
  });
  team.sync();
  // The order within a route varies from run to run, but no result depends on a row's place.
  team.each(
      total,
      [&](Val i) {
        storeWords(task.rowBegin() * parts + i, task.buffer(writing(picks)).at(claim(i), 4));
      },
      4);
  return {picks, tiles};
}

void scheduleContraction(Tiling &tiling, FusedOp fused) {
  Contraction contraction(tiling, fused);
  if (contraction.weight.order == WeightOrder::Panels)
    schedulePortable(contraction);
  else if (contraction.streams())
    scheduleStreaming(contraction);
  else
    schedulePipelined(contraction);
}

} // namespace tenon::backend
