// Writes tile IR with the operators of C++, so that a schedule reads like the kernel it makes.
#pragma once

#include "codegen/Target.h"
#include "dialects/tile/Tile.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

namespace tenon::backend {

using namespace mlir;

class Builder;

/// A scalar, a vector of lanes or an address. Integers compare as signed; `/`, `%` and `>>` are
/// for those that are not negative.
class Val {
public:
  Val() = default;
  Val(Builder &builder, Value value) : builder(&builder), value(value) {}
  operator Value() const { return value; }
  explicit operator bool() const { return static_cast<bool>(value); }

  Builder &owner() const { return *builder; }
  Type type() const { return value.getType(); }
  Type element() const;
  int64_t lanes() const { return tile::laneCount(type()); }

  Val operator[](int64_t lane) const;
  /// The given lanes, in that order.
  Val pick(ArrayRef<int64_t> order) const;
  Val slice(int64_t first, int64_t count) const;
  /// The same bits as `f32` or as `i32`.
  Val asFloat() const;
  Val asBits() const;
  /// This address, `index * stride` or `bytes` further on.
  Val at(Val index, int64_t stride) const;
  Val at(int64_t bytes) const;

private:
  Builder *builder = nullptr;
  Value value;
};

/// A value, or a number that takes the type of the value beside it.
struct Operand {
  Operand(Val value) : value(value) {}
  template <std::integral T>
  Operand(T number) : integer(static_cast<int64_t>(number)), real(static_cast<double>(number)) {}
  template <std::floating_point T>
  Operand(T number) : real(number) {}

  Val value;
  int64_t integer = 0;
  double real = 0;
};

enum class Binary : uint8_t { Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max };
enum class Test : uint8_t { Eq, Ne, Lt, Le, Gt, Ge };
Val apply(Binary kind, Operand lhs, Operand rhs);
Val apply(Test kind, Operand lhs, Operand rhs);

#define TENON_BINARY(name, kind)                                                                   \
  template <typename L, typename R>                                                                \
    requires(std::same_as<L, Val> || std::same_as<R, Val>)                                         \
  Val name(L lhs, R rhs) {                                                                         \
    return apply(kind, lhs, rhs);                                                                  \
  }
TENON_BINARY(operator+, Binary::Add)
TENON_BINARY(operator-, Binary::Sub)
TENON_BINARY(operator*, Binary::Mul)
TENON_BINARY(operator/, Binary::Div)
TENON_BINARY(operator%, Binary::Rem)
TENON_BINARY(operator&, Binary::And)
TENON_BINARY(operator|, Binary::Or)
TENON_BINARY(operator^, Binary::Xor)
TENON_BINARY(operator<<, Binary::Shl)
TENON_BINARY(operator>>, Binary::Shr)
TENON_BINARY(min, Binary::Min)
TENON_BINARY(max, Binary::Max)
TENON_BINARY(operator==, Test::Eq)
TENON_BINARY(operator!=, Test::Ne)
TENON_BINARY(operator<, Test::Lt)
TENON_BINARY(operator<=, Test::Le)
TENON_BINARY(operator>, Test::Gt)
TENON_BINARY(operator>=, Test::Ge)
#undef TENON_BINARY

constexpr int64_t kWarp = 32;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline Val ceilDiv(Val a, int64_t b) { return (a + (b - 1)) / b; }
inline int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }
/// The largest divisor of `number` up to `limit`, or 1.
int64_t largestDivisor(int64_t number, int64_t limit);

Val select(Val condition, Operand yes, Operand no);
Val fma(Val a, Operand b, Operand c);
/// One vector of the lanes of all `parts`, or the scalar if there is only one.
Val join(ArrayRef<Val> parts);
/// `value` in each of `lanes` lanes.
Val spread(Val value, int64_t lanes);

inline Val eachLane(Val lanes, function_ref<Val(Val)> compute) {
  return join(llvm::map_to_vector(llvm::seq(lanes.lanes()),
                                  [&](int64_t lane) { return compute(lanes[lane]); }));
}

using Combine = function_ref<Val(Val, Val)>;
inline Val sum(Val a, Val b) { return a + b; }
inline Val larger(Val a, Val b) { return max(a, b); }
/// Combines the lanes, whose number is a power of two, in a fixed order.
Val fold(Val lanes, Combine combine);

/// Applies an op of the `math` dialect.
template <typename Op, typename... Rest>
Val compute(Val first, Rest... rest);

/// A variable in registers.
class Var {
public:
  Var() = default;
  explicit Var(Val initial);
  bool exists() const { return static_cast<bool>(memory); }
  Val get() const;
  void set(Val value) const;
  operator Value() const { return memory; }

private:
  Val memory;
};

class Builder {
public:
  Builder(const Target &target, Block *entry, Location loc)
      : target(target), ops(OpBuilder::atBlockEnd(entry)), loc(loc), entry(entry) {}
  Builder(const Builder &) = delete;
  Builder &operator=(const Builder &) = delete;

  /// Creates an op and gives its result, if it has one.
  template <typename Op, typename... Args>
  Val make(Args &&...args) {
    Operation *op = Op::create(ops, loc, std::forward<Args>(args)...);
    return op->getNumResults() ? Val(*this, op->getResult(0)) : Val();
  }
  template <typename Op, typename... Args>
  Val makeOrFold(Args &&...args) {
    return {*this, ops.createOrFold<Op>(loc, std::forward<Args>(args)...)};
  }

  Type typeOf(Type element, int64_t lanes) const;
  Val constant(Type type, Operand number);
  Val i32(int64_t number, int64_t lanes = 1);
  Val f32(double number, int64_t lanes = 1);
  Val truth(bool holds) { return constant(ops.getI1Type(), holds); }
  /// 0, 1, ... in `lanes` lanes.
  Val iota(int64_t lanes);

  void loop(Operand begin, Operand end, int64_t step, function_ref<void(Val)> body,
            int64_t unroll = 1);
  void loopWhile(function_ref<Val()> condition, function_ref<void()> body);
  void when(Val condition, function_ref<void()> yes, function_ref<void()> no = {});

  const Target &target;
  OpBuilder ops;
  Location loc;
  Block *entry;
};

template <typename Op, typename... Rest>
Val compute(Val first, Rest... rest) {
  return first.owner().make<Op>(Value(first), Value(rest)...);
}

} // namespace tenon::backend
