// Rewrites a function as the `tenon.fused` ops that `Grouping` chose.
#include "compiler/backend/fusion/Groups.h"
#include "compiler/passes/Algebra.h"

#include <mlir/IR/IRMapping.h>

namespace tenon::backend {
#define GEN_PASS_DEF_FUSEPASS
#include "compiler/backend/Passes.h.inc"

namespace {

using algebra::Scalar;

/// Reads every part at a wrapped index, and keeps the one that the column belongs to.
Value concatenate(algebra::Algebra &algebra, tensor::ConcatOp concat) {
  auto axis = static_cast<unsigned>(concat.getDim());
  SmallVector<algebra::Read> reads;
  SmallVector<int64_t> starts = {0};
  for (Value part : concat.getInputs()) {
    int64_t size = cast<ShapedType>(part.getType()).getDimSize(axis);
    SmallVector<AffineExpr> indices(algebra.getMultiDimIdentityMap(concat.getRank()).getResults());
    indices[axis] = (indices[axis] + llvm::mod(-starts.back(), size)) % size;
    reads.emplace_back(part, indices);
    starts.push_back(starts.back() + size);
  }
  return algebra.map(concat.getType(), reads, [&](ArrayRef<Scalar> parts) {
    Scalar chosen = parts.front();
    for (size_t i = 1; i < parts.size(); ++i)
      chosen = where(chosen.index(axis) < starts[i], chosen, parts[i]);
    return chosen;
  });
}

/// Leaves only what grouping can take: no concatenation, no row count that depends on a computed
/// value, and anchors whose operands are whole buffers.
void prepare(func::FuncOp function) {
  auto original = llvm::to_vector(llvm::make_pointer_range(function.getOps()));
  algebra::Algebra algebra(function);
  Value rowCount = algebra.getRowCount();
  for (Operation *op : original) {
    algebra.setInsertionPoint(op);
    algebra.setLoc(op->getLoc());
    auto keepReach = [&](Value value) {
      if (Attribute reach = op->getAttr(kReachAttr))
        value.getDefiningOp()->setAttr(kReachAttr, reach);
      return value;
    };
    if (isa<tensor::DimOp>(op)) {
      op->replaceAllUsesWith(ValueRange(rowCount));
    } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
      concat.replaceAllUsesWith(keepReach(concatenate(algebra, concat)));
    } else if (isa<ContractOp, AttentionOp, PartialAttentionOp, IndexScoresOp, FromTensorOp>(op)) {
      for (OpOperand &operand : op->getOpOperands())
        if (isActivation(operand.get().getType()) &&
            isView(withoutReshapes(operand.get()).getDefiningOp()))
          operand.set(keepReach(
              algebra.map(operand.get().getType(), {operand.get()}, [](Scalar x) { return x; })));
    }
  }
  eraseDeadOps(function.front());
}

/// Whether anything outside `group` needs `value`, directly or through views.
bool escapes(Value value, const Group *group, const Grouping &grouping) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return isView(user) ? escapes(user->getResult(0), group, grouping)
                        : grouping.groupOf(user) != group;
  });
}

/// Builds the fused op of `group`. `published` maps the results of earlier groups to theirs.
void outline(OpBuilder &builder, const Group &group, const Grouping &grouping,
             DenseMap<Value, Value> &published) {
  SmallVector<Value> results;
  SmallVector<Location> locations;
  for (Operation *op : group.ops) {
    locations.push_back(op->getLoc());
    llvm::copy_if(op->getResults(), std::back_inserter(results),
                  [&](Value result) { return escapes(result, &group, grouping); });
  }
  auto fused = FusedOp::create(builder, builder.getFusedLoc(locations),
                               ValueRange(results).getTypes(), group.segments);
  if (group.reach)
    fused->setAttr(kReachAttr, group.reach);

  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&fused.getBody());
  IRMapping mapping;
  std::function<void(Operation *)> copy = [&](Operation *op) {
    for (Value input : inputsOf(op)) {
      if (mapping.contains(input))
        continue;
      if (isView(input.getDefiningOp()))
        copy(input.getDefiningOp());
      else if (Value outside = published.lookup(input))
        mapping.map(input, outside);
    }
    builder.clone(*op, mapping)->removeAttr(kReachAttr);
  };
  llvm::for_each(group.ops, copy);
  YieldOp::create(builder, fused.getLoc(),
                  llvm::map_to_vector(results, [&](Value v) { return mapping.lookup(v); }));
  for (auto [inside, outside] : llvm::zip(results, fused.getResults()))
    published[inside] = outside;
}

void fuse(func::FuncOp function, const Target &target, SegmentAnalysis &analysis) {
  prepare(function);
  Grouping grouping(function, target, analysis);
  OpBuilder builder(function.front().getTerminator());
  DenseMap<Value, Value> published;
  for (Group *group : grouping.inOrder())
    outline(builder, *group, grouping, published);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isWork(&op) || (isView(&op) && op.use_empty()))
      op.erase();
}

struct FusePass : impl::FusePassBase<FusePass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(withTarget(getOperation(), targetName, [&](const Target &target) {
          SegmentAnalysis analysis;
          for (auto function : getOperation().getOps<func::FuncOp>())
            fuse(function, target, analysis);
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace tenon::backend
