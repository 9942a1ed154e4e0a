#include "compiler/backend/tiling/LinearDecode.h"

#include <mlir/IR/Matchers.h>

namespace tenon::backend {

static Value otherOperand(OpOperand *use) {
  return use->getOwner()->getOperand(1 - use->getOperandNumber());
}

std::optional<LinearDecode> LinearDecode::of(const Storage &storage) {
  PlaneAttr codes = storage.planes[0];
  if (!storage.format || codes.getRows() * codes.getColumns() != 1 ||
      bitsOf(codes.getElementType()) > 8 || isa<Float8E8M0FNUType>(codes.getElementType()))
    return std::nullopt;
  LinearDecode line;
  line.format = storage.format;
  Value value = line.format.getDecode().getArgument(0);
  bool isInteger = value.getType().isInteger();
  if (!value.getType().isF32()) {
    if (!value.hasOneUse() || !isa<arith::UIToFPOp, arith::ExtFOp>(*value.user_begin()))
      return std::nullopt;
    value = value.user_begin()->getResult(0);
  }
  // With one use of each value on the way, no other operand depends on the number.
  for (bool first = true; value.hasOneUse() && value.getType().isF32(); first = false) {
    OpOperand &use = *value.use_begin();
    Operation *op = use.getOwner();
    if (isa<YieldOp>(op))
      return line;
    if (op->getParentOp() != line.format ||
        !(isa<arith::MulFOp, arith::AddFOp>(op) ||
          (isa<arith::SubFOp, arith::DivFOp>(op) && use.getOperandNumber() == 0)))
      break;
    APFloat constant(0.0F);
    double zero = matchPattern(otherOperand(&use), m_ConstantFloat(&constant))
                      ? constant.convertToDouble()
                      : -1;
    if (first && isInteger && isa<arith::SubFOp>(op) &&
        zero == std::clamp(std::floor(zero), 0.0, 128.0))
      line.zero = static_cast<int64_t>(zero);
    else
      line.steps.push_back(&use);
    value = op->getResult(0);
  }
  return std::nullopt;
}

bool LinearDecode::hasOffset() const {
  return llvm::any_of(
      steps, [](OpOperand *use) { return isa<arith::AddFOp, arith::SubFOp>(use->getOwner()); });
}

std::pair<Val, Val> LinearDecode::evaluate(ArrayRef<Val> bits) const {
  Builder &b = bits[0].owner();
  int64_t lanes = bits[0].lanes();
  Block &body = format.getDecode().front();
  SmallVector<Val> arguments{
      b.constant(b.typeOf(laneTypeOf(body.getArgumentTypes()[0]), lanes), 0)};
  for (Val pattern : bits)
    arguments.push_back(widen(pattern, body.getArgument(arguments.size()).getType()));
  SmallVector<Val> others =
      evaluateValues(b, body, arguments, lanes, llvm::map_to_vector(steps, otherOperand));
  Val slope, offset;
  for (auto [use, other] : llvm::zip_equal(steps, others)) {
    if (isa<arith::AddFOp, arith::SubFOp>(use->getOwner())) {
      Val term = isa<arith::AddFOp>(use->getOwner()) ? other : compute<arith::NegFOp>(other);
      offset = offset ? offset + term : term;
      continue;
    }
    Val factor = isa<arith::MulFOp>(use->getOwner()) ? other : 1.0 / other;
    slope = slope ? slope * factor : factor;
    offset = offset ? offset * factor : offset;
  }
  return {slope ? slope : b.f32(1, lanes), offset};
}

} // namespace tenon::backend
