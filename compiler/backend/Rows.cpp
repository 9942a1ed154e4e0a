#include "compiler/backend/Rows.h"

#include "compiler/backend/tiling/Numbers.h"

#include <mlir/Interfaces/LoopLikeInterface.h>

namespace tenon::backend {

int64_t widthOf(Value value) {
  if (auto selection = dyn_cast<SelectionType>(value.getType()))
    return selection.getCount();
  return llvm::product_of(cast<ShapedType>(value.getType()).getShape().drop_front(), int64_t{1});
}

Type elementOf(Value value) {
  if (auto scores = dyn_cast<ScoresType>(value.getType()))
    return scores.getElementType();
  if (isa<SelectionType>(value.getType()))
    return IntegerType::get(value.getContext(), 32);
  return getElementTypeOrSelf(value);
}

int64_t rowBytes(Value value) { return bytesOf(elementOf(value), widthOf(value)); }

int64_t runsOf(Value value) {
  Operation *op = withoutReshapes(value).getDefiningOp();
  auto runs = op ? op->getAttrOfType<IntegerAttr>(kRunsAttr) : nullptr;
  return runs ? runs.getInt() : 1;
}

bool isView(Operation *op) {
  return isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp, tensor::ExtractSliceOp,
                         HistoryOp, PositionsOp, SelectOp, FromTensorOp>(op);
}

Value withoutReshapes(Value value) {
  while (isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value storedAs(Value value) {
  auto given = value.getDefiningOp<FromTensorOp>();
  return withoutReshapes(given ? given.getInput() : value);
}

Value wholeView(Value view) {
  auto narrowed = view.getDefiningOp<SelectOp>();
  return narrowed ? narrowed.getView() : view;
}

CommitOp commitOf(Value view) {
  view = wholeView(view);
  if (auto fused = view.getDefiningOp<FusedOp>())
    view =
        fused.getBody().front().getTerminator()->getOperand(cast<OpResult>(view).getResultNumber());
  return view.getDefiningOp<CommitOp>();
}

CacheOp cacheOf(Value view, const SymbolTable &symbols) {
  return symbols.lookup<CacheOp>(cast<ViewType>(view.getType()).getCache().getAttr());
}

int64_t ratioOf(FlatSymbolRefAttr space, const SymbolTable &symbols) {
  return symbols.lookup<RowSpaceOp>(space.getAttr()).getRatioAttr().getInt();
}

ValueRange inputsOf(Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return generic.getInputs();
  if (isa<tensor::ExpandShapeOp, tensor::ExtractSliceOp>(op))
    return op->getOperands().take_front();
  return op->getOperands();
}

int64_t workOf(Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return widthOf(op->getResult(0)) * reducedLength(generic);
  return widthOf(isa<CommitOp, OutputOp>(op) ? op->getOperand(0) : op->getResult(0));
}

int64_t costOf(Operation *op) {
  constexpr int64_t kOperandsOfAPoint = 8;
  return workOf(op) * ceilDiv(std::ssize(inputsOf(op)), kOperandsOfAPoint);
}

/// Calls `visit` with each op that computes from `value`, and the view of it that the op takes.
static void forEachRead(Value value, function_ref<void(Operation *, Value)> visit) {
  for (Operation *user : value.getUsers()) {
    if (!llvm::is_contained(inputsOf(user), value))
      continue;
    if (isView(user))
      forEachRead(user->getResult(0), visit);
    else if (isa<linalg::GenericOp, GatherOp>(user))
      visit(user, value);
  }
}

int64_t countReads(Value value) {
  int64_t reads = 0;
  if (!isView(value.getDefiningOp()))
    forEachRead(value, [&](Operation *, Value) { ++reads; });
  return reads;
}

int64_t loopTurns(Operation *op) {
  int64_t turns = 0;
  op->walk([&](LoopLikeOpInterface loop) {
    turns += loop.getStaticTripCount().value_or(APInt()).getSExtValue();
  });
  return turns;
}

bool needsScratch(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa<linalg::GenericOp, GatherOp>(op))
    return false;
  int64_t computed = 0;
  forEachRead(value, [&](Operation *reader, Value) { computed += workOf(reader); });
  return isSharedReduction(op) || (computed > 0 && loopTurns(op) > 0) || computed > widthOf(value);
}

int64_t partsOf(ContractOp op) {
  return op.getRoutes() ? widthOf(op.getRoutes())
                        : widthOf(op.getInput()) / op.getWeight().getType().getShape().back();
}

bool isTooWide(ArrayRef<ContractOp> members, int64_t columns, int64_t cores) {
  // One block streams about this many in the time that a launch takes.
  constexpr int64_t kQuickWeights = 160L * 1024;
  ContractOp first = members.front();
  int64_t depth = first.getWeight().getType().getShape().back();
  return columns > kNarrowestTile && widthOf(first) / columns < 2 * cores &&
         columns * std::ssize(members) * runsOf(first) * depth > kQuickWeights;
}

bool routesAreSettled(ContractOp op) {
  auto producer = withoutReshapes(op.getInput()).getDefiningOp<FusedOp>();
  return op.getRoutes() && producer &&
         llvm::any_of(producer.getOps<ContractOp>(),
                      [&](ContractOp earlier) { return earlier.getRoutes() == op.getRoutes(); });
}

int64_t reducedLength(linalg::GenericOp op) {
  return op.getNumReductionLoops() ? op.getStaticLoopRanges().back() : 1;
}

Operation *combinerOf(linalg::GenericOp op) {
  return op.getBody()->getTerminator()->getOperand(0).getDefiningOp();
}

Value startingValue(linalg::GenericOp op) {
  return op.getOutputs().front().getDefiningOp<linalg::FillOp>().value();
}

bool isSharedReduction(Operation *op) {
  constexpr int64_t kShort = 8;
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || reducedLength(generic) <= kShort)
    return false;
  // What counts is how the inputs with the most axes are laid out.
  SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
  unsigned rank = llvm::max_element(maps, [](AffineMap a, AffineMap b) {
                    return a.getNumResults() < b.getNumResults();
                  })->getNumResults();
  return llvm::any_of(maps, [&](AffineMap map) {
    return map.getNumResults() == rank &&
           map.getResults().back().isFunctionOfDim(generic.getNumLoops() - 1);
  });
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

} // namespace tenon::backend
