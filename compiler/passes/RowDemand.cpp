#include "compiler/passes/Passes.h"
#include "dialects/tenon/Tenon.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;

namespace tenon {
#define GEN_PASS_DEF_ROWDEMANDPASS
#include "compiler/passes/Passes.h.inc"

namespace {

/// No sequence is longer, so an op with this reach is needed on all rows.
constexpr int64_t kAllRows = INT32_MAX;

bool worksOnRows(Operation *op) {
  return op->getNumOperands() > 0 && !isa<tensor::DimOp, tensor::EmptyOp>(op);
}

/// How far before a wanted row each op is needed. Users come first, so one walk backwards will do.
DenseMap<Operation *, int64_t> findReaches(func::FuncOp function, const SymbolTable &symbols) {
  DenseMap<Operation *, int64_t> reaches;
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    if (!worksOnRows(&op))
      continue;
    int64_t reach = 0;
    for (Operation *user : op.getUsers())
      reach = std::max(reach, reaches.lookup(function.front().findAncestorOpInBlock(*user)));
    if (auto commit = dyn_cast<CommitOp>(op)) {
      auto cache = symbols.lookup<CacheOp>(commit.getCache());
      reach =
          cache.isRing() ? std::min(reach + int64_t(cache.getWindow()) - 1, kAllRows) : kAllRows;
    }
    reaches[&op] = reach;

    // Scores and staged rows sit in scratch, whose writer and readers must cover the same rows.
    for (OpOperand &use : op.getUses())
      if (isa<ScoresType>(use.get().getType()) || isa<FlushOp>(use.getOwner()))
        reaches[use.getOwner()] = reach;
  }
  return reaches;
}

struct RowDemandPass : impl::RowDemandPassBase<RowDemandPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    Builder builder(&getContext());
    Type unlimited = StepType::get(&getContext(), 0);
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal() || !llvm::is_contained(function.getArgumentTypes(), unlimited))
        continue;
      for (auto [op, reach] : findReaches(function, symbols))
        if (reach < kAllRows)
          op->setDiscardableAttr(kReachAttr, builder.getI64IntegerAttr(reach));
    }
  }
};

} // namespace
} // namespace tenon
