#include "codegen/cuda/Expressions.h"
#include "compiler/passes/Passes.h"
#include "dialects/tenon/Verify.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/Matchers.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace tenon {
#define GEN_PASS_DEF_CHECKCOREPASS
#include "compiler/passes/Passes.h.inc"

namespace {

/// Whether `map` reads the current row of an activation, or the same part of any other tensor for
/// every row.
bool keepsRowsApart(Value operand, AffineMap map) {
  ArrayRef<AffineExpr> indices = map.getResults();
  if (isActivation(operand.getType()) &&
      indices.consume_front() != getAffineDimExpr(0, map.getContext()))
    return false;
  return llvm::none_of(indices, [](AffineExpr index) { return index.isFunctionOfDim(0); });
}

bool isWholeTensor(Value operand) {
  if (auto weight = operand.getDefiningOp<WeightOp>())
    return !weight.isSliced();
  return isActivation(operand.getType()) ||
         (isa<RankedTensorType>(operand.getType()) && matchPattern(operand, m_Constant()));
}

bool foldsIntoResult(linalg::GenericOp generic) {
  Value partial = generic.getRegionOutputArgs().front();
  Operation *combine = generic.getBody()->getTerminator()->getOperand(0).getDefiningOp();
  auto fill = generic.getOutputs()[0].getDefiningOp<linalg::FillOp>();
  return isa_and_present<arith::AddFOp, arith::MaximumFOp, arith::MaxNumFOp, arith::AddIOp,
                         arith::MaxSIOp, arith::MinSIOp, arith::XOrIOp>(combine) &&
         partial.hasOneUse() && *partial.user_begin() == combine && combine->hasOneUse() && fill &&
         matchPattern(fill.value(), m_Constant());
}

/// Every target takes the same arithmetic, and CUDA's is the least.
bool isArithmetic(Operation *op) {
  return isa<arith::ConstantOp, arith::ExtFOp, arith::TruncFOp, arith::IndexCastOp,
             arith::IndexCastUIOp>(op) ||
         (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) && cuda::hasExpression(op));
}

bool fitsALane(Type type, bool inFormat) {
  return type.isIndex() || (inFormat && type.isInteger() && type.getIntOrFloatBitWidth() < 8) ||
         (type.isInteger() &&
          llvm::is_contained({1U, 4U, 8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth())) ||
         isa<Float32Type, Float16Type, BFloat16Type, Float8E4M3FNType, Float8E8M0FNUType,
             Float4E2M1FNType>(type);
}

LogicalResult checkBodyOp(Operation *op) {
  for (Type type : op->getResultTypes())
    if (!fitsALane(getElementTypeOrSelf(type), isa<FormatOp>(op->getParentOp())))
      return op->emitOpError("computes in ") << type << ", which kernels do not support";
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return Checks(op)
        .that(loop.getInductionVar().use_empty() && loop.getStaticTripCount(),
              "must have constant bounds, and not use its index")
        .that(llvm::all_of(loop.getBody()->without_terminator(),
                           [](Operation &inner) { return succeeded(checkBodyOp(&inner)); }),
              "holds that op");
  auto index = dyn_cast<linalg::IndexOp>(op);
  return Checks(op)
      .that(isArithmetic(op) || index || isa<linalg::YieldOp, YieldOp, ReadOp>(op),
            "cannot be used in a generic or a format, which may hold only the usual 'arith' and "
            "'math' ops, and loops of them")
      .that(llvm::all_of(op->getOperands(),
                         [&](Value value) {
                           return !isa<func::FuncOp>(value.getParentRegion()->getParentOp());
                         }),
            "uses a value from outside its generic; pass it in 'ins'")
      .that(!index || index.getDim() > 0, "cannot number the rows; use 'tenon.positions'");
}

bool holdsOnlyArithmetic(Region &body) {
  return llvm::all_of(body.getOps(), [](Operation &op) { return succeeded(checkBodyOp(&op)); });
}

LogicalResult checkGeneric(linalg::GenericOp generic) {
  if (generic.getNumResults() != 1 || !isActivation(generic.getResultTypes()[0]))
    return generic.emitOpError("must have one result, an activation");
  SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
  SmallVector<utils::IteratorType> loops = generic.getIteratorTypesArray();
  unsigned rank = maps.back().getNumResults();
  bool reduces = loops.back() == utils::IteratorType::reduction;
  auto result = cast<ShapedType>(generic.getResultTypes()[0]);
  Checks checks(generic);
  checks
      .that(
          generic.getNumParallelLoops() == rank && loops.size() == rank + (reduces ? 1 : 0) &&
              maps.back() == AffineMap::getMultiDimIdentityMap(loops.size(), generic.getContext())
                                 .getMajorSubMap(rank),
          "must have a loop for each axis of its result, in order, and then at most one reduction")
      .that(!result.getElementType().isIntOrFloat() || result.getElementTypeBitWidth() != 4 ||
                result.getShape().back() % 2 == 0,
            "must give an even number of 4-bit values")
      .that(llvm::all_of(generic.getInputs(), isWholeTensor),
            "can read only activations, constant tensors and weights without slices")
      .that(llvm::all_of_zip(generic.getOperands(), maps, keepsRowsApart),
            "mixes rows: its first loop must index the first axis of each activation, and nothing "
            "else")
      .that(!reduces || foldsIntoResult(generic),
            "must reduce from a constant 'linalg.fill', by a sum, a maximum, 'minsi' or 'xori' in "
            "float32 or integers")
      .that(reduces || generic.getRegionOutputArgs().front().use_empty(),
            "can read its 'outs' only to reduce");
  return success(succeeded(checks) && holdsOnlyArithmetic(generic.getRegion()));
}

LogicalResult checkRearrangement(Operation *op, bool leavesRows) {
  return Checks(op).that(leavesRows && isActivation(op->getOperand(0).getType()) &&
                             isActivation(op->getResult(0).getType()),
                         "must rearrange each row of an activation alike, with unit strides");
}

LogicalResult check(Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<linalg::GenericOp>(checkGeneric)
      .Case<tensor::ExpandShapeOp, tensor::CollapseShapeOp>([](auto reshape) {
        auto rowSize = [](Value rows) {
          return isActivation(rows.getType()) ? shapes::rowSizeOf(rows) : 0;
        };
        return checkRearrangement(reshape,
                                  rowSize(reshape.getSrc()) == rowSize(reshape.getResult()));
      })
      .Case([](tensor::ConcatOp concat) { return checkRearrangement(concat, concat.getDim() > 0); })
      .Case([](tensor::ExtractSliceOp slice) {
        return checkRearrangement(slice, slice.getOffsets().empty() && slice.hasUnitStride() &&
                                             slice.getStaticOffsets()[0] == 0 &&
                                             slice.isDynamicSize(0) &&
                                             slice.getSizes()[0].getDefiningOp<tensor::DimOp>());
      })
      .Case<tensor::EmptyOp, linalg::FillOp>([](Operation *init) -> LogicalResult {
        auto isInit = [](OpOperand &use) {
          auto user = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
          return user && user.isDpsInit(&use);
        };
        return Checks(init).that(llvm::all_of(init->getUses(), isInit),
                                 "can only be the 'outs' of a generic");
      })
      .Case<arith::ConstantOp, tensor::DimOp, func::ReturnOp>([](Operation *) { return success(); })
      .Default([](Operation *other) -> LogicalResult {
        return Checks(other).that(isa_and_present<TenonDialect>(other->getDialect()),
                                  "cannot be compiled; write it as a 'linalg.generic'");
      });
}

struct CheckCorePass : impl::CheckCorePassBase<CheckCorePass> {
  void runOnOperation() override {
    for (FormatOp format : getOperation().getOps<FormatOp>())
      for (Region *expression : format.getRegions())
        if (!holdsOnlyArithmetic(*expression))
          return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Operation &op : function.getOps())
        if (failed(check(&op)))
          return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace tenon
