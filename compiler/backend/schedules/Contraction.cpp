#include "compiler/backend/schedules/Contraction.h"

#include "compiler/backend/schedules/Schedules.h"

#include <format>

#include <numeric>

namespace tenon::backend {

static WeightOp weightOf(ContractOp op) { return op.getWeight().getDefiningOp<WeightOp>(); }

bool suitsTensorCores(const Target &target, ContractOp op) {
  return target.gpu && elementOf(op.getInput()).isBF16() &&
         op.getWeight().getType().getShape().back() % PackedWeight::kColumns == 0;
}

static WeightOrder chooseOrder(const Target &target, ContractOp op) {
  if (!target.gpu)
    return WeightOrder::Words;
  return suitsTensorCores(target, op) ? WeightOrder::Fragments : WeightOrder::Panels;
}

Contraction::Contraction(Tiling &tiling, FusedOp fused)
    : tiling(tiling), fused(fused), members(fused.getOps<ContractOp>()),
      input(members[0].getInput()), routes(members[0].getRoutes()), parts(partsOf(members[0])),
      width(widthOf(members[0]) / parts), depth(members[0].getWeight().getType().getShape().back()),
      spanned(runsOf(members[0])),
      weight(weightOf(members[0]), chooseOrder(tiling.target, members[0]), routes ? 1 : parts,
             tiling.symbols) {
  int64_t piece = widthOf(members[0]) / spanned / fused.getSegmentsAttr().getInt();
  unit = roundUp(kWidestTile / count() % piece == 0 ? piece : width, PackedWeight::kRows);
}

std::string Contraction::describe(StringRef schedule) const {
  return std::format("{}{}_{}x{}", routes ? "routed_" : "", schedule.str(),
                     count() * width * (routes ? 1 : parts), depth);
}

bool Contraction::hasPrologue() const {
  return withoutReshapes(input).getParentRegion() == &FusedOp(fused).getBody();
}

int64_t Contraction::prologueBytes(Task &task) const {
  RowProgram prologue(task, fused);
  prologue.demand(input, {});
  return prologue.slotBytes(1);
}

int64_t Contraction::epilogueBytes(Task &task) const {
  RowProgram epilogue(task, fused);
  for (ContractOp member : members)
    epilogue.provide(member, {});
  epilogue.demandEffects();
  return ceilDiv(epilogue.slotBytes(1) * std::min(unit, width), width * parts / spanned);
}

bool Contraction::streams() const {
  // Scaling the sums of more than eight rows takes so long that `wgmma` ends sooner.
  return weight.order == WeightOrder::Fragments && tiling.fewRows() &&
         (!weight.line || routes || tiling.maxRows <= abi::kReproducibleRows);
}

int64_t Contraction::slices() const {
  return routes ? weightOf(members[0]).getType().getDimSize(0) : 1;
}

ContractionTile::ContractionTile(const Contraction &c, StringRef schedule, int64_t threads,
                                 int64_t rows, int64_t columns)
    : contraction(c),
      sorted(c.routes && rows > 1
                 ? std::optional(scheduleSorting(c.tiling, c.routes, c.slices(), rows))
                 : std::nullopt),
      task(c.tiling.add(c.describe(schedule), threads)), rows(rows), columns(columns),
      columnTiles(ceilDiv(c.width, columns)) {
  task.weightBytes = c.count() * c.parts * c.weight.tiles * c.weight.tileBytes();
  int64_t across = columnTiles * (sorted ? 1 : c.parts);
  int64_t scale = sorted ? c.parts : 1, extra = sorted ? c.slices() : 0;
  task.setGrid(across, rows, scale, extra);

  Val rowTile = task.block() / across, place = task.block() % across;
  if (!c.tiling.fewRows()) {
    Val rowTiles = ceilDiv((task.rowEnd() - task.rowBegin()) * scale, rows) + extra;
    std::tie(rowTile, place) = inBands(task.block(), rowTiles, across);
  }
  columnTile = place % columnTiles;
  if (sorted || (c.routes && !routesAreSettled(c.members[0])))
    awaitInputs();
  if (sorted) {
    Val entry = loadWords(task.buffer(sorted->second).at(rowTile, 4L * kTileFields), kTileFields);
    slice = entry[kTileSlice], first = entry[kTileFirst], count = entry[kTileCount];
    picks = task.buffer(sorted->first);
    return;
  }
  part = c.parts == 1 ? task.i32(0) : place / columnTiles;
  first = task.rowBegin() + rowTile * rows;
  count = rows == 1 ? task.i32(1) : min(task.rowEnd() - first, rows);
  slice = sliceOf(c, task, first, part);
}

ContractionTile::ContractionTile(const Contraction &c, Task &task, int64_t rows, int64_t columns,
                                 const Place &place)
    : contraction(c), task(task), rows(rows), columns(columns), count(place.count),
      columnTiles(ceilDiv(c.width, columns)), columnTile(place.columnTile), first(place.first),
      part(place.part), slice(place.slice), picks(place.picks) {}

Val ContractionTile::sliceOf(const Contraction &c, Task &task, Val row, Val part) {
  // Groups lie one after the other, as the slices of a routed weight do.
  if (!c.routes)
    return part;
  return min(max(loadWords(task.rowOf(c.routes, row).at(part, 4)), 0), c.slices() - 1);
}

void ContractionTile::awaitInputs() {
  if (!std::exchange(awaited, true))
    task.awaitInputs();
}

std::pair<Val, Val> ContractionTile::locate(Val i) const {
  if (!picks)
    return {rows == 1 ? first : first + i, part};
  Val pick = loadWords(picks.at(first + i, 4));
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

Val ContractionTile::matrixOf(Val tile) const {
  const PackedWeight &weight = contraction.weight;
  int64_t perMember = columns / PackedWeight::kRows;
  Val base;
  for (int64_t member = 0; member < contraction.count(); ++member) {
    Val own = task.buffer(
        {BufferUse::Packed, weightOf(contraction.members[member]).getResult(), weight.number()});
    base = base ? select(tile >= member * contraction.spanned * perMember, own, base) : own;
  }
  Val own = contraction.spanned == 1
                ? slice
                : sliceOf(contraction, task, first, tile / perMember % contraction.spanned);
  return base.at(own, weight.matrixBytes());
}

Val ContractionTile::weightsOf(Val tile) const {
  int64_t perMember = columns / PackedWeight::kRows;
  return matrixOf(tile).at(select(hasWeights(tile), columnTile * perMember + tile % perMember, 0),
                           contraction.weight.tileBytes());
}

Val ContractionTile::codebookOf(Val tile) const {
  const PackedWeight &weight = contraction.weight;
  return weight.storage.codebookEntries() > 0 ? weight.codebookOf(matrixOf(tile)) : Val();
}

void ContractionTile::runPrologue(Val stage, Type element, int64_t stride) {
  const Contraction &c = contraction;
  int64_t top = task.scratchTop, segments = c.spanned > 1 ? 1 : widthOf(c.input) / c.depth;
  RowProgram prologue(task, c.fused);
  prologue.demand(c.input, [&](const Slot &slot, const Index &column, Val lanes) {
    Index within = column % (widthOf(c.input) / segments);
    store(lanes, addressOf(stage.at(slot.number, stride), element, within), element);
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
    epilogue.provide(ContractOp(c.members[member]), [&, member](const Slot &slot,
                                                                ArrayRef<Index> local) {
      Index start = Index(slot.number % perTile, perTile) * piece + member * c.spanned * columns;
      return sums(slot.number / perTile, mapColumns(local, [&](const Index &column) {
                    return start +
                           (c.spanned == 1 ? column : column / piece * columns + column % piece);
                  }));
    });
  }
  epilogue.demandEffects();
  epilogue.run(c.parts / c.spanned * perPart, rows * perTile, count * perTile, [&](Slot &slot) {
    auto [row, itsPart] = locate(slot.number / perTile);
    Val segment = columnTile * perTile + slot.number % perTile;
    if (perPart % perTile != 0)
      slot.valid = segment < perPart;
    slot.row = row;
    slot.segment = Index(itsPart, c.parts / c.spanned) * perPart +
                   Index(select(slot.valid, segment, 0), perPart);
  });
}

std::pair<Val, Val> inBands(Val number, Val rowTiles, int64_t across) {
  constexpr int64_t kRowTilesTogether = 8;
  Val band = number / (kRowTilesTogether * across) * kRowTilesTogether;
  Val height = min(rowTiles - band, kRowTilesTogether);
  Val within = number % (kRowTilesTogether * across);
  return {band + within % height, within / height};
}

void scheduleContraction(Tiling &tiling, FusedOp fused) {
  Contraction contraction(tiling, fused);
  if (contraction.weight.order != WeightOrder::Fragments)
    schedulePortable(contraction);
  else if (contraction.streams())
    scheduleStreaming(contraction);
  else
    schedulePipelined(contraction);
}

} // namespace tenon::backend
