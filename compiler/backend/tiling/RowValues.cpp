// How a row program computes some lanes of one value.
#include "compiler/backend/tiling/RowProgram.h"
#include "compiler/backend/tiling/View.h"
#include "compiler/backend/tiling/WeightSources.h"

#include <llvm/ADT/TypeSwitch.h>

namespace tenon::backend {

/// Evaluates an op that looks each lane's value up in the part `column / width` of a row. Lanes
/// of one part go together.
static Val byPart(ArrayRef<Index> columns, int64_t width,
                  function_ref<Val(const Index &part, ArrayRef<Index> within)> read) {
  Index part = columns.front() / width;
  if (llvm::all_of(columns, [&](const Index &column) {
        Index other = column / width;
        return other.runsBeside(part) && other.offset() == part.offset();
      }))
    return read(part, mapColumns(columns, [&](const Index &column) { return column % width; }));
  size_t half = columns.size() / 2;
  return join({byPart(columns.take_front(half), width, read),
               byPart(columns.drop_front(half), width, read)});
}

Val RowProgram::startOf(linalg::GenericOp op, int64_t lanes) {
  return applyToLanes(task, startingValue(op).getDefiningOp(), {}, lanes);
}

Val RowProgram::evaluateBody(linalg::GenericOp op, const Slot &slot, ArrayRef<Index> columns,
                             ArrayRef<Index> steps, Val running) {
  SmallVector<SmallVector<Index, 0>> points;
  for (auto [lane, column] : llvm::enumerate(columns)) {
    points.push_back(coordinatesOf<Index>(op.getResult(0), column));
    if (!steps.empty())
      points.back().push_back(steps[lane]);
  }
  SmallVector<Val> arguments;
  for (OpOperand *input : op.getDpsInputOperands()) {
    AffineMap map = op.getMatchingIndexingMap(input);
    Columns read;
    for (ArrayRef<Index> point : points)
      read.push_back(columnAt(input->get(), map, point));
    arguments.push_back(evaluate(input->get(), slot, read));
  }
  arguments.push_back(running);
  return evaluateBlock(
      task, *op.getBody(), arguments, std::ssize(columns), [&](Operation *index, auto) {
        uint64_t loop = cast<linalg::IndexOp>(index).getDim();
        return emitLanes(task,
                         llvm::map_to_vector<0>(points, [&](auto &point) { return point[loop]; }));
      });
}

Val RowProgram::produceGeneric(linalg::GenericOp op, const Slot &slot, ArrayRef<Index> columns) {
  if (op.getNumReductionLoops() == 0)
    return evaluateBody(op, slot, columns, {}, {});
  constexpr int64_t kUnrolled = 8;
  int64_t length = reducedLength(op);
  Var running(startOf(op, std::ssize(columns)));
  auto step = [&](const Index &along) {
    running.set(evaluateBody(op, slot, columns, Columns(columns.size(), along), running.get()));
  };
  if (length <= kUnrolled)
    llvm::for_each(llvm::seq(length), step);
  else
    task.loop(
        0, length, 1, [&](Val i) { step({i, length}); },
        length <= 4 * kUnrolled ? length : kUnrolled);
  return running.get();
}

Val RowProgram::produce(Value value, const Slot &slot, ArrayRef<Index> columns) {
  int64_t lanes = std::ssize(columns);
  Operation *definition = value.getDefiningOp();
  if (isa_and_present<WeightOp, arith::ConstantOp>(definition))
    return isa<ShapedType>(value.getType()) ? readTable(task, value, columns)
                                            : applyToLanes(task, definition, {}, lanes);
  if (!isInside(value))
    return gather(task.rowOf(value, slot.row), elementOf(value), columns, widthOf(value));

  return llvm::TypeSwitch<Operation *, Val>(definition)
      .Case([&](linalg::GenericOp op) { return produceGeneric(op, slot, columns); })
      .Case([&](PositionsOp) { return spread(task.fact(slot.row, &abi::Row::position), lanes); })
      .Case([&](GatherOp op) {
        int64_t rows = op.getTable().getType().getDimSize(0);
        return byPart(columns, widthOf(op.getTable()), [&](const Index &part, auto within) {
          Val row = min(max(evaluate(op.getIndices(), slot, {part}), 0), rows - 1);
          if (row.type().isInteger(64))
            row = task.make<arith::TruncIOp>(task.ops.getI32Type(), row);
          return readTable(task, op.getTable(), within, row);
        });
      })
      .Case([&](HistoryOp op) {
        View ring(task, op.getView());
        View::Range keys = ring.keysOf(slot.row);
        return byPart(columns, ring.width, [&](const Index &part, auto within) {
          auto [place, valid] = ring.find(
              slot.row, visibleEntries(task, slot.row, 1) - ring.window + part.emit(task), keys);
          return select(valid, ring.read(place, within), static_cast<int64_t>(op.getFill()));
        });
      })
      .Default([&](Operation *view) {
        return evaluate(view->getOperand(0), slot, mapColumns(columns, [&](const Index &column) {
                          return columnBehind(view, column);
                        }));
      });
}

} // namespace tenon::backend
