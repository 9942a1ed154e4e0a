// Arithmetic inside a `linalg.generic`, written as C++ expressions.
#pragma once

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <concepts>
#include <variant>

namespace tenon::algebra {

/// A value in a body that is being built. Operators append ops to that body, and compute narrow
/// floats in float32. Integers are signed.
class Scalar {
public:
  explicit Scalar(mlir::Value value) : value(value) {}

  mlir::Value get() const { return value; }
  /// This value, extended to float32 if it is a narrower float.
  Scalar wide() const;
  /// Converts, rounding once.
  Scalar to(mlir::Type type) const;
  /// An integer of under 32 bits as an `i32` that is not negative.
  Scalar withoutSign() const {
    return make<mlir::arith::ExtUIOp>(mlir::IntegerType::get(value.getContext(), 32), value);
  }
  Scalar bitcast(mlir::Type type) const { return make<mlir::arith::BitcastOp>(type, value); }

  /// A constant of the type that this value computes in.
  Scalar constant(double number) const;
  Scalar constant(int64_t number) const;
  /// The `i32` index of one of the body's loops.
  Scalar index(unsigned loop) const;

  /// Appends a copy of `region`, applied to `arguments`, and returns what it yields.
  static Scalar call(mlir::Region &region, llvm::ArrayRef<Scalar> arguments);

  /// Appends a loop that updates `state` `count` times. An operator appends to the block of its
  /// left side, so in `update` that side must come from the state.
  static llvm::SmallVector<Scalar, 8>
  repeat(int64_t count, llvm::ArrayRef<Scalar> state,
         llvm::function_ref<void(llvm::MutableArrayRef<Scalar>)> update);

  template <typename Op, typename... Args>
  Scalar make(Args &&...args) const {
    auto builder = mlir::OpBuilder::atBlockEnd(mlir::Value(value).getParentBlock());
    return Scalar(Op::create(builder, value.getLoc(), std::forward<Args>(args)...));
  }
  template <typename Op>
  Scalar apply() const {
    return make<Op>(wide().value);
  }

  /// The right side of an operator: a scalar, or a number that takes the left side's type.
  class Operand;
  Scalar operator-() const { return apply<mlir::arith::NegFOp>(); }
  Scalar operator+(Operand other) const;
  Scalar operator-(Operand other) const;
  Scalar operator*(Operand other) const;
  Scalar operator/(Operand other) const;
  Scalar operator%(Operand other) const;
  Scalar operator&(Operand other) const;
  Scalar operator^(Operand other) const;
  Scalar operator<<(Operand other) const;
  Scalar operator>>(Operand other) const;
  Scalar operator<(Operand other) const;
  Scalar operator>(Operand other) const;
  Scalar equals(Operand other) const;
  /// Of a NaN and a number, these give the number.
  Scalar atLeast(Operand other) const;
  Scalar atMost(Operand other) const;

private:
  template <typename FloatOp, typename IntegerOp>
  Scalar combine(Operand other) const;
  Scalar compare(mlir::arith::CmpFPredicate floats, mlir::arith::CmpIPredicate integers,
                 Operand other) const;
  bool isFloat() const { return llvm::isa<mlir::FloatType>(value.getType()); }

  mlir::Value value;
};

class Scalar::Operand {
public:
  Operand(Scalar scalar) : value(scalar) {}
  Operand(double number) : value(number) {}
  Operand(std::signed_integral auto number) : value(int64_t{number}) {}

  mlir::Value beside(Scalar left) const;

private:
  std::variant<Scalar, double, int64_t> value;
};

/// The type that arithmetic on `type` is done in.
mlir::Type widen(mlir::Type type);

Scalar where(Scalar condition, Scalar yes, Scalar::Operand no);
inline Scalar abs(Scalar x) { return x.apply<mlir::math::AbsFOp>(); }
inline Scalar exp(Scalar x) { return x.apply<mlir::math::ExpOp>(); }
inline Scalar log1p(Scalar x) { return x.apply<mlir::math::Log1pOp>(); }
inline Scalar sqrt(Scalar x) { return x.apply<mlir::math::SqrtOp>(); }
inline Scalar rsqrt(Scalar x) { return x.apply<mlir::math::RsqrtOp>(); }
inline Scalar tanh(Scalar x) { return x.apply<mlir::math::TanhOp>(); }
inline Scalar sin(Scalar x) { return x.apply<mlir::math::SinOp>(); }
inline Scalar cos(Scalar x) { return x.apply<mlir::math::CosOp>(); }
inline Scalar sigmoid(Scalar x) { return x.constant(1.0) / (exp(-x) + 1.0); }
/// Above 20 it is the identity in float32, and the exponential would soon overflow.
inline Scalar softplus(Scalar x) { return where(x > 20.0, x.wide(), log1p(exp(x))); }
/// An `i64` that orders as `number` does, and among equals puts the lowest index, up to `last`, on
/// top. A NaN counts as minus infinity.
Scalar rankKey(Scalar number, Scalar index, int64_t last);
Scalar indexOfKey(Scalar key, int64_t last);
inline Scalar copySign(Scalar magnitude, Scalar sign) {
  return sign.make<mlir::math::CopySignOp>(magnitude.wide().get(), sign.wide().get());
}

} // namespace tenon::algebra
