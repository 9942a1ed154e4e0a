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

/// Gives `result` its 16-bit type again, and its users a widened copy.
void keepType(Value result, Type type) {
  OpBuilder builder(result.getContext());
  builder.setInsertionPointAfterValue(result);
  auto wide = arith::ExtFOp::create(builder, result.getLoc(), result.getType(), result);
  result.replaceAllUsesExcept(wide, wide);
  result.setType(type);
}

void keepType(OpOperand &operand, Type type) {
  auto wide = operand.get().getDefiningOp<arith::ExtFOp>();
  if (wide && wide.getIn().getType() == type)
    return operand.set(wide.getIn());
  OpBuilder builder(operand.getOwner());
  operand.set(arith::TruncFOp::create(builder, operand.getOwner()->getLoc(), type, operand.get()));
}

void retype(func::FuncOp function, AttrTypeReplacer &widener) {
  // In a bitcast or a format's planes, a type spells out bits and is not a rounding.
  SmallVector<std::pair<Value, Type>> results;
  SmallVector<std::pair<OpOperand *, Type>> operands;
  function.walk([&](Operation *op) {
    auto commit = dyn_cast<CommitOp>(op);
    bool takesBits =
        isa<arith::BitcastOp, DequantizeOp>(op) || (commit && commit.getRows().size() > 1);
    for (OpOperand &operand : op->getOpOperands())
      if (takesBits && isHalf(operand.get().getType()))
        operands.emplace_back(&operand, operand.get().getType());
    for (Value result : op->getResults())
      if (isa<arith::BitcastOp, QuantizeOp>(op) && isHalf(result.getType()))
        results.emplace_back(result, result.getType());
  });
  function.walk([&](Operation *op) {
    // A weight's attributes describe the checkpoint.
    widener.replaceElementsIn(op, /*replaceAttrs=*/!isa<WeightOp>(op), /*replaceLocs=*/false,
                              /*replaceTypes=*/true);
  });
  for (auto [result, type] : results)
    keepType(result, type);
  for (auto [operand, type] : operands)
    keepType(*operand, type);
}

/// Makes a commit of planes a commit of the rows that they stand for.
void decodePlanes(CommitOp commit, CacheOp cache) {
  OperandRange planes = commit.getRows();
  OpBuilder builder(commit);
  Value rows = DequantizeOp::create(builder, commit.getLoc(),
                                    shapes::typeOf(planes[0]).clone(builder.getF32Type()),
                                    planes[0], planes[1], cache.getFormatAttr(), Value());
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
