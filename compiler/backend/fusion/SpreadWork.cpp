#include "compiler/backend/Passes.h"
#include "compiler/backend/schedules/Schedules.h"
#include "compiler/passes/Algebra.h"
#include "dialects/tenon/Shapes.h"

namespace tenon::backend {
#define GEN_PASS_DEF_SPREADWORKPASS
#include "compiler/backend/Passes.h.inc"

namespace {

using algebra::Algebra;
using algebra::Read;
using algebra::Scalar;
using shapes::kRows;

/// More shares than this cost more to merge than they save.
constexpr int64_t kMostShares = 32;
/// One block would stream a tile of weights this deep for longer than its neighbours run.
constexpr int64_t kDeep = 16L * 1024, kNarrow = 256;

int64_t countShares(AttentionOp op, const Target &target, const SymbolTable &symbols) {
  int64_t tiles = 0, groups = 1, keys = shareKeys(op.getType().getDimSize(2));
  for (Value view : op.getKeys()) {
    CacheOp cache = cacheOf(view, symbols);
    groups = cache.getRow().getDimSize(0);
    if (auto selected = view.getDefiningOp<SelectOp>())
      tiles += ceilDiv(widthOf(selected.getSelection()), keys);
    else
      tiles += cache.isRing() ? ceilDiv(cache.getWindowAttr().getInt(), keys) : kMostShares;
  }
  return std::clamp<int64_t>(target.cores / groups, 1, std::min(tiles, kMostShares));
}

Value splitAttention(Algebra &b, AttentionOp op, int64_t shares) {
  Type f32 = b.getF32Type();
  int64_t heads = op.getType().getDimSize(1), width = op.getType().getDimSize(2);
  RankedTensorType perShare = Algebra::tensorOf({kRows, heads, shares}, f32);
  auto partial = PartialAttentionOp::create(
      b, Algebra::tensorOf({kRows, heads, shares, width}, f32), perShare, perShare, op.getQuery(),
      op.getKeys(), op.getValues(), op.getScaleAttr());
  // With the shares written out, the merge is elementwise, and a thread starts all its loads at
  // once.
  SmallVector<Read> reads;
  for (int64_t share = 0; share < shares; ++share) {
    SmallVector<AffineExpr> at = {b.loop(0), b.loop(1), b.fixed(share)};
    reads.append({{partial.getPeaks(), at}, {partial.getTotals(), at}});
    at.push_back(b.loop(2));
    reads.push_back({partial.getSums(), at});
  }
  if (op.getSink())
    reads.push_back({op.getSink(), {b.loop(1)}});
  return b.map(op.getType(), reads, [&](ArrayRef<Scalar> in) {
    // The floor keeps a row that sees nothing from taking infinity from infinity.
    Scalar peak = in[0].constant(-std::numeric_limits<float>::max());
    for (int64_t share = 0; share < shares; ++share)
      peak = peak.atLeast(in[3 * share]);
    Scalar zero = peak.constant(0.0), total = zero, sum = zero;
    for (int64_t share = 0; share < shares; ++share) {
      Scalar factor = exp(in[3 * share] - peak);
      total = total + in[3 * share + 1] * factor;
      sum = sum + in[3 * share + 2] * factor;
    }
    return where(total.equals(0.0), zero,
                 sum / (op.getSink() ? total + exp(in.back() - peak) : total));
  });
}

Value asReduction(Algebra &b, ContractOp op) {
  ArrayRef<int64_t> weight = op.getWeight().getType().getShape();
  Value sums = b.sum({kRows, weight[0], weight[1]},
                     {{op.getInput(), {b.loop(0), b.loop(2)}}, op.getWeight()},
                     [](Scalar x, Scalar w) { return x * w; });
  return b.convert(sums, elementOf(op));
}

void spreadWork(func::FuncOp function, const Target &target, const SymbolTable &symbols) {
  Algebra b(function);
  for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
    b.setInsertionPoint(&op);
    b.setLoc(op.getLoc());
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      if (int64_t shares = countShares(attention, target, symbols); shares > 1)
        attention.replaceAllUsesWith(splitAttention(b, attention, shares));
    } else if (auto contraction = dyn_cast<ContractOp>(op)) {
      if (!contraction.getRoutes() && partsOf(contraction) == 1 &&
          widthOf(contraction.getInput()) > kDeep && widthOf(contraction) <= kNarrow)
        contraction.replaceAllUsesWith(asReduction(b, contraction));
    }
  }
  eraseDeadOps(function.front());
}

struct SpreadWorkPass : impl::SpreadWorkPassBase<SpreadWorkPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(withTarget(getOperation(), targetName, [&](const Target &target) {
          SymbolTable symbols(getOperation());
          for (auto function : getOperation().getOps<func::FuncOp>())
            if (target.gpu && maxRowsOf(function) != 0)
              spreadWork(function, target, symbols);
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace tenon::backend
