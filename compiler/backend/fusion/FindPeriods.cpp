#include "compiler/backend/Passes.h"
#include "compiler/backend/Rows.h"

#include <mlir/IR/Iterators.h>

#include <numeric>

namespace tenon::backend {
#define GEN_PASS_DEF_FINDPERIODSPASS
#include "compiler/backend/Passes.h.inc"

namespace {

/// Those that read its results must have been marked already.
int64_t neededPeriod(FusedOp fused, const SymbolTable &symbols) {
  int64_t period = 0;
  for (Operation &op : fused.getBody().front().without_terminator()) {
    if (auto commit = dyn_cast<CommitOp>(op)) {
      CacheOp cache = cacheOf(commit.getView(), symbols);
      period = std::gcd(period, cache.isRing() ? 1 : ratioOf(cache.getSpaceAttr(), symbols));
    } else if (!isView(&op) && !isa<linalg::GenericOp, GatherOp>(op)) {
      return 1;
    }
  }
  for (Value result : fused.getResults()) {
    if (!isActivation(result.getType()))
      continue;
    for (Operation *user : result.getUsers()) {
      auto reader = user->getParentOfType<FusedOp>();
      period = std::gcd(period, reader ? periodOf(reader) : 1);
    }
  }
  return period;
}

struct FindPeriodsPass : impl::FindPeriodsPassBase<FindPeriodsPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>([&](FusedOp fused) {
      if (int64_t period = neededPeriod(fused, symbols); period > 1)
        fused->setAttr(kPeriodAttr, mlir::Builder(fused).getI64IntegerAttr(period));
    });
  }
};

} // namespace
} // namespace tenon::backend
