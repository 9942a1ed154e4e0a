#include "compiler/backend/Passes.h"
#include "compiler/backend/schedules/Attention.h"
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
/// One block would stream a tile of weights with longer rows for longer than its neighbours run.
constexpr int64_t kDeepBytes = 16L * 1024, kNarrow = 256;

int64_t countShares(AttentionOp op, Tiling &tiling) {
  constexpr int64_t kPortableKeys = 64;
  Attention attention(tiling, op);
  if (suitsStreaming(attention))
    return sharesToMergeApart(attention);
  return std::clamp<int64_t>(tiling.target.cores / attention.groups, 1,
                             std::min(attention.mostTiles(kPortableKeys), kMostShares));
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

void spreadWork(func::FuncOp function, const Target &target, SymbolTable &symbols) {
  Tiling tiling{target, symbols, maxRowsOf(function)};
  Algebra b(function);
  for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
    b.setInsertionPoint(&op);
    b.setLoc(op.getLoc());
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      if (int64_t shares = countShares(attention, tiling); shares > 1)
        attention.replaceAllUsesWith(splitAttention(b, attention, shares));
    } else if (auto contraction = dyn_cast<ContractOp>(op); contraction && target.gpu) {
      int64_t bytes = bytesOf(elementOf(contraction.getWeight()), widthOf(contraction.getInput()));
      if (!contraction.getRoutes() && partsOf(contraction) == 1 && bytes > kDeepBytes &&
          widthOf(contraction) <= kNarrow)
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
            if (maxRowsOf(function) != 0)
              spreadWork(function, target, symbols);
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace tenon::backend
