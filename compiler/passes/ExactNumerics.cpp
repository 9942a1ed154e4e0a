#include "compiler/passes/Passes.h"
#include "dialects/tenon/Shapes.h"
#include "dialects/tenon/Tenon.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/AttrTypeSubElements.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace tenon {
#define GEN_PASS_DEF_EXACTNUMERICSPASS
#include "compiler/passes/Passes.h.inc"

namespace {

bool isHalf(Type type) { return isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(type)); }

AttrTypeReplacer makeWidener(MLIRContext *context) {
  FloatType f32 = Float32Type::get(context);
  AttrTypeReplacer widener;
  widener.addReplacement([f32](FloatType type) { return isHalf(type) ? f32 : type; });
  widener.addReplacement([f32](FloatAttr number) {
    return isHalf(number.getType()) ? FloatAttr::get(f32, number.getValueAsDouble()) : number;
  });
  widener.addReplacement([f32](DenseFPElementsAttr numbers) -> Attribute {
    if (!isHalf(numbers.getType()))
      return numbers;
    return numbers.mapValues(
        f32, [](const APFloat &x) { return APInt::floatToBits(x.convertToFloat()); });
  });
  return widener;
}

/// The bits of a 16-bit float are data, not a rounding, so a bitcast keeps its types.
void restoreBitcast(arith::BitcastOp cast, Type from, Type to) {
  ImplicitLocOpBuilder builder(cast.getLoc(), cast);
  if (isHalf(from))
    cast.setOperand(arith::TruncFOp::create(builder, from, cast.getIn()));
  if (isHalf(to)) {
    builder.setInsertionPointAfter(cast);
    auto wide = arith::ExtFOp::create(builder, cast.getType(), cast.getOut());
    cast.getOut().replaceAllUsesExcept(wide, wide);
    cast.getOut().setType(to);
  }
}

void retype(func::FuncOp function, AttrTypeReplacer &widener) {
  SmallVector<std::tuple<arith::BitcastOp, Type, Type>> bitcasts;
  function.walk(
      [&](arith::BitcastOp op) { bitcasts.emplace_back(op, op.getIn().getType(), op.getType()); });
  function.walk([&](Operation *op) {
    // A weight's attributes describe the checkpoint.
    widener.replaceElementsIn(op, /*replaceAttrs=*/!isa<WeightOp>(op), /*replaceLocs=*/false,
                              /*replaceTypes=*/true);
  });
  for (auto [cast, from, to] : bitcasts)
    restoreBitcast(cast, from, to);
}

/// Makes a commit of planes a commit of the rows that they stand for.
void decodePlanes(CommitOp commit, CacheOp cache) {
  OperandRange planes = commit.getRows();
  OpBuilder builder(commit);
  Value rows = DequantizeOp::create(builder, commit.getLoc(),
                                    shapes::typeOf(planes[0]).clone(builder.getF32Type()),
                                    planes[0], planes[1], cache.getFormatAttr());
  commit.getRowsMutable().assign(rows);
}

/// The operand that `op` does nothing but round, if there is one.
Value unrounded(Operation *op) {
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return dequantize.getOriginal();
  return isa<arith::ExtFOp, arith::TruncFOp>(op) ? op->getOperand(0) : Value();
}

struct ExactNumericsPass : impl::ExactNumericsPassBase<ExactNumericsPass> {
  void runOnOperation() override {
    AttrTypeReplacer widener = makeWidener(&getContext());
    SymbolTable symbols(getOperation());
    IRRewriter rewriter(&getContext());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      retype(function, widener);
      function.walk([&](CommitOp commit) {
        if (commit.getRows().size() > 1)
          decodePlanes(commit, symbols.lookup<CacheOp>(commit.getCache()));
      });
      function.walk([&](Operation *op) {
        if (auto experts = dyn_cast<ExpertsOp>(op))
          experts.removeFormatAttr();
        if (Value value = unrounded(op); value && value.getType() == op->getResult(0).getType())
          rewriter.replaceOp(op, value);
      });
      (void)runRegionDCE(rewriter, function.getBody());
    }
    for (CacheOp cache : getOperation().getOps<CacheOp>()) {
      cache.setRow(cast<RankedTensorType>(widener.replace(cache.getRow())));
      cache.removeFormatAttr();
    }
  }
};

} // namespace
} // namespace tenon
