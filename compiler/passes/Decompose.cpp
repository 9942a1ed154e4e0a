#include "compiler/passes/Decomposer.h"
#include "compiler/passes/Passes.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;
using namespace tenon::algebra;

namespace tenon {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "compiler/passes/Passes.h.inc"

namespace {

using Results = Decomposer::Results;

/// Kernels list what they fused by these names.
void giveName(Operation *op) {
  if (!isa<NameLoc>(op->getLoc()) && !isa<WeightOp>(op))
    op->setLoc(NameLoc::get(StringAttr::get(op->getContext(), op->getName().stripDialect()),
                            op->getLoc()));
}

bool isElementwise(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1;
}

bool isConversion(Operation *op) {
  return isa<arith::ExtFOp, arith::TruncFOp, arith::BitcastOp>(op);
}

/// Makes a user's op on narrow floats compute in float32 and round its result.
void widenArithmetic(Operation *op) {
  OpBuilder builder(op);
  for (OpOperand &operand : op->getOpOperands())
    if (Type type = widen(operand.get().getType()); type != operand.get().getType())
      operand.set(arith::ExtFOp::create(builder, op->getLoc(), type, operand.get()));
  Value result = op->getResult(0);
  if (Type narrow = result.getType(); widen(narrow) != narrow) {
    result.setType(widen(narrow));
    builder.setInsertionPointAfter(op);
    auto rounded = arith::TruncFOp::create(builder, op->getLoc(), narrow, result);
    result.replaceAllUsesExcept(rounded, rounded);
  }
}

Value toGeneric(Algebra &algebra, Operation *op) {
  Value result = op->getResult(0);
  return algebra.map(
      result.getType(), llvm::to_vector_of<Read>(op->getOperands()),
      [&](ArrayRef<Scalar> elements) {
        Operation *copy = OpBuilder::atBlockEnd(elements[0].get().getParentBlock()).clone(*op);
        copy->setOperands(llvm::map_to_vector(elements, [](Scalar x) { return x.get(); }));
        copy->getResult(0).setType(shapes::elementTypeOf(result));
        return Scalar(copy->getResult(0));
      });
}

/// What replaces the results of `op`, or nothing if it stays.
Results expand(Decomposer &decomposer, Operation *op) {
  return TypeSwitch<Operation *, Results>(op)
      .Case<QuantizeOp, DequantizeOp, CommitOp, RmsNormOp, RopeOp, GatedActivationOp, CompressOp,
            RouterOp, ExpertsOp, HyperMixOp, HyperSinkhornOp, HyperReadOp, HyperWriteOp,
            EngramRowsOp, EngramGateOp>([&](auto known) { return decomposer.expand(known); })
      .Case([&](tensor::DimOp dim) {
        // Otherwise asking for the rows of a tensor would keep it alive.
        bool countsRows = isActivation(dim.getSource().getType()) && dim.getConstantIndex() == 0;
        return countsRows ? Results{decomposer.getRowCount()} : Results();
      })
      .Default([&](Operation *) {
        bool onRows = isElementwise(op) && llvm::all_of(op->getOperandTypes(), isActivation);
        return onRows ? Results{toGeneric(decomposer, op)} : Results();
      });
}

/// Leaves a body with no use of a value outside it, so that it can be inlined anywhere.
void copyConstantsIn(linalg::GenericOp generic) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(generic.getRegion(), generic.getRegion(), captured);
  auto builder = OpBuilder::atBlockBegin(generic.getBody());
  for (Value value : captured)
    if (auto constant = value.getDefiningOp<arith::ConstantOp>())
      replaceAllUsesInRegionWith(value, builder.clone(*constant)->getResult(0),
                                 generic.getRegion());
}

void decompose(func::FuncOp function, const SymbolTable &symbols) {
  // A round trip is recognized by its `tenon.quantize`, so those go last.
  SmallVector<Operation *> ops;
  SmallVector<Operation *> last;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    (isa<QuantizeOp>(op) ? last : ops).push_back(op);
    return isa<LayerOp>(op) ? WalkResult::advance() : WalkResult::skip();
  });
  ops.append(last);

  Decomposer decomposer(function, symbols);
  IRRewriter rewriter(function);
  for (Operation *op : ops) {
    giveName(op);
    decomposer.setInsertionPoint(op);
    decomposer.setLoc(op->getLoc());
    if (Results results = expand(decomposer, op); !results.empty())
      rewriter.replaceOp(op, results);
  }
  function.walk([](Operation *op) {
    if (isa<linalg::GenericOp>(op->getParentOp()) && isElementwise(op) && !isConversion(op))
      widenArithmetic(op);
  });

  (void)runRegionDCE(rewriter, function.getBody());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  function.walk(copyConstantsIn);
  (void)runRegionDCE(rewriter, function.getBody());
}

struct DecomposePass : impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      auto countsRows = [](Type type) { return isa<StepType>(type) || isActivation(type); };
      if (!function.isExternal() && function.getNumArguments() > 0 &&
          countsRows(function.getArgumentTypes()[0]))
        decompose(function, symbols);
    }
  }
};

} // namespace
} // namespace tenon
