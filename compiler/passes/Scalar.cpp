#include "compiler/passes/Scalar.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace mlir::arith;

namespace tenon::algebra {

Type widen(Type type) {
  bool narrow = isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
  return narrow ? Float32Type::get(type.getContext()) : type;
}

Scalar Scalar::wide() const {
  Type type = widen(value.getType());
  return type == value.getType() ? *this : make<ExtFOp>(type, value);
}

Scalar Scalar::to(Type type) const {
  if (type == value.getType())
    return *this;
  if (isa<FloatType>(type)) {
    Scalar exact = isFloat() ? wide() : make<SIToFPOp>(widen(type), value);
    return exact.value.getType() == type ? exact : make<TruncFOp>(type, exact.value);
  }
  if (type.getIntOrFloatBitWidth() > value.getType().getIntOrFloatBitWidth())
    return make<ExtSIOp>(type, value);
  return make<TruncIOp>(type, value);
}

Scalar Scalar::constant(double number) const {
  return make<ConstantOp>(FloatAttr::get(widen(value.getType()), number));
}

Scalar Scalar::constant(int64_t number) const {
  if (isFloat())
    return constant(double(number));
  return make<ConstantOp>(IntegerAttr::get(value.getType(), number));
}

Scalar Scalar::index(unsigned loop) const {
  return make<IndexCastOp>(IntegerType::get(value.getContext(), 32),
                           make<linalg::IndexOp>(loop).value);
}

Scalar Scalar::call(Region &region, ArrayRef<Scalar> arguments) {
  IRMapping copies;
  for (auto [parameter, argument] : llvm::zip_equal(region.getArguments(), arguments))
    copies.map(parameter, argument.to(parameter.getType()).value);
  auto builder = OpBuilder::atBlockEnd(arguments.front().get().getParentBlock());
  for (Operation &op : region.front().without_terminator())
    builder.clone(op, copies);
  return Scalar(copies.lookup(region.front().getTerminator()->getOperand(0)));
}

SmallVector<Scalar, 8> Scalar::repeat(int64_t count, ArrayRef<Scalar> state,
                                      function_ref<void(MutableArrayRef<Scalar>)> update) {
  auto values = [](ArrayRef<Scalar> scalars) {
    return llvm::map_to_vector(scalars, [](Scalar scalar) { return scalar.get(); });
  };
  auto bound = [&](int64_t number) { return state[0].make<ConstantIntOp>(number, 32).get(); };
  Value first = bound(0), end = bound(count), step = bound(1);
  auto builder = OpBuilder::atBlockEnd(first.getParentBlock());
  auto loop = scf::ForOp::create(builder, first.getLoc(), first, end, step, values(state));
  auto carried = llvm::to_vector_of<Scalar, 8>(ValueRange(loop.getRegionIterArgs()));
  update(carried);
  builder.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(builder, loop.getLoc(), values(carried));
  return llvm::to_vector_of<Scalar, 8>(ValueRange(loop.getResults()));
}

Value Scalar::Operand::beside(Scalar left) const {
  if (const auto *number = std::get_if<double>(&value))
    return left.constant(*number).value;
  if (const auto *number = std::get_if<int64_t>(&value))
    return left.constant(*number).value;
  return std::get<Scalar>(value).wide().value;
}

template <typename FloatOp, typename IntegerOp>
Scalar Scalar::combine(Operand other) const {
  Value left = wide().value;
  Value right = other.beside(*this);
  return isFloat() ? make<FloatOp>(left, right) : make<IntegerOp>(left, right);
}

Scalar Scalar::compare(CmpFPredicate floats, CmpIPredicate integers, Operand other) const {
  Value left = wide().value;
  Value right = other.beside(*this);
  return isFloat() ? make<CmpFOp>(floats, left, right) : make<CmpIOp>(integers, left, right);
}

Scalar Scalar::operator+(Operand other) const { return combine<AddFOp, AddIOp>(other); }
Scalar Scalar::operator-(Operand other) const { return combine<SubFOp, SubIOp>(other); }
Scalar Scalar::operator*(Operand other) const { return combine<MulFOp, MulIOp>(other); }
Scalar Scalar::operator/(Operand other) const { return combine<DivFOp, DivSIOp>(other); }
Scalar Scalar::atLeast(Operand other) const { return combine<MaxNumFOp, MaxSIOp>(other); }
Scalar Scalar::atMost(Operand other) const { return combine<MinNumFOp, MinSIOp>(other); }
Scalar Scalar::operator%(Operand other) const { return make<RemSIOp>(value, other.beside(*this)); }
Scalar Scalar::operator&(Operand other) const { return make<AndIOp>(value, other.beside(*this)); }
Scalar Scalar::operator^(Operand other) const { return make<XOrIOp>(value, other.beside(*this)); }
Scalar Scalar::operator<<(Operand other) const { return make<ShLIOp>(value, other.beside(*this)); }
Scalar Scalar::operator>>(Operand other) const { return make<ShRSIOp>(value, other.beside(*this)); }

Scalar Scalar::operator<(Operand other) const {
  return compare(CmpFPredicate::OLT, CmpIPredicate::slt, other);
}

Scalar Scalar::operator>(Operand other) const {
  return compare(CmpFPredicate::OGT, CmpIPredicate::sgt, other);
}

Scalar Scalar::equals(Operand other) const {
  return compare(CmpFPredicate::OEQ, CmpIPredicate::eq, other);
}

Scalar where(Scalar condition, Scalar yes, Scalar::Operand no) {
  Value first = yes.wide().get();
  return condition.make<SelectOp>(condition.get(), first, no.beside(yes));
}

Scalar rankKey(Scalar number, Scalar index, int64_t last) {
  mlir::Builder b(number.get().getContext());
  number = number.atLeast(-std::numeric_limits<double>::infinity());
  Scalar bits = where(number.equals(0.0), number.constant(0.0), number).bitcast(b.getI32Type());
  Scalar ordered = bits ^ ((bits >> 31) & INT32_MAX);
  return (ordered.to(b.getI64Type()) << 32) + (bits.constant(last) - index).to(b.getI64Type());
}

Scalar indexOfKey(Scalar key, int64_t last) {
  return (key.constant(last) - key).to(mlir::IntegerType::get(key.get().getContext(), 32));
}

} // namespace tenon::algebra
