#include "compiler/backend/tiling/Builder.h"

#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Matchers.h>
#include <mlir/IR/TypeUtilities.h>

namespace tenon::backend {

Type Val::element() const { return getElementTypeOrSelf(type()); }

Val Val::operator[](int64_t lane) const {
  return lanes() == 1 ? *this : builder->make<vector::ExtractOp>(value, lane);
}

Val Val::pick(ArrayRef<int64_t> order) const {
  if (llvm::all_equal(order))
    return spread((*this)[order.front()], std::ssize(order));
  if (llvm::equal(order, llvm::seq(lanes())))
    return *this;
  return builder->make<vector::ShuffleOp>(value, value, order);
}

Val Val::slice(int64_t first, int64_t count) const {
  return pick(llvm::to_vector(llvm::seq(first, first + count)));
}

Val Val::asFloat() const {
  return builder->makeOrFold<arith::BitcastOp>(builder->typeOf(builder->ops.getF32Type(), lanes()),
                                               value);
}

Val Val::asBits() const {
  return builder->makeOrFold<arith::BitcastOp>(builder->typeOf(builder->ops.getI32Type(), lanes()),
                                               value);
}

Val Val::at(Val index, int64_t stride) const {
  if (stride == 0 || matchPattern(Value(index), m_Zero()))
    return *this;
  return builder->make<tile::OffsetOp>(type(), value, index, static_cast<uint64_t>(stride));
}

Val Val::at(int64_t bytes) const { return at(builder->i32(bytes < 0 ? -1 : 1), std::abs(bytes)); }

/// The operands as values of one type.
static SmallVector<Val, 3> unify(ArrayRef<Operand> operands, Val fallback = {}) {
  Val widest;
  for (const Operand &operand : operands)
    if (operand.value && (!widest || operand.value.lanes() > widest.lanes()))
      widest = operand.value;
  if (!widest)
    widest = fallback;
  return llvm::map_to_vector<3>(operands, [&](const Operand &operand) {
    return operand.value ? spread(operand.value, widest.lanes())
                         : widest.owner().constant(widest.type(), operand);
  });
}

template <typename IntegerOp, typename FloatOp = IntegerOp>
static Val binary(Operand lhs, Operand rhs) {
  SmallVector<Val, 3> values = unify({lhs, rhs});
  Builder &b = values[0].owner();
  if (isa<FloatType>(values[0].element()))
    return b.make<FloatOp>(Value(values[0]), Value(values[1]));
  return b.makeOrFold<IntegerOp>(Value(values[0]), Value(values[1]));
}

Val apply(Binary kind, Operand lhs, Operand rhs) {
  using namespace arith;
  // In the order of the enum.
  static constexpr std::array kBuilders = {binary<AddIOp, AddFOp>,
                                           binary<SubIOp, SubFOp>,
                                           binary<MulIOp, MulFOp>,
                                           binary<DivUIOp, DivFOp>,
                                           binary<RemUIOp>,
                                           binary<AndIOp>,
                                           binary<OrIOp>,
                                           binary<XOrIOp>,
                                           binary<ShLIOp>,
                                           binary<ShRUIOp>,
                                           binary<MinSIOp, MinNumFOp>,
                                           binary<MaxSIOp, MaxNumFOp>};
  return kBuilders.at(static_cast<size_t>(kind))(lhs, rhs);
}

Val apply(Test kind, Operand lhs, Operand rhs) {
  using enum arith::CmpIPredicate;
  using enum arith::CmpFPredicate;
  static constexpr std::array kIntegers = {eq, ne, slt, sle, sgt, sge};
  static constexpr std::array kFloats = {OEQ, UNE, OLT, OLE, OGT, OGE};
  SmallVector<Val, 3> values = unify({lhs, rhs});
  Builder &b = values[0].owner();
  auto index = static_cast<size_t>(kind);
  if (isa<FloatType>(values[0].element()))
    return b.make<arith::CmpFOp>(kFloats.at(index), values[0], values[1]);
  return b.makeOrFold<arith::CmpIOp>(kIntegers.at(index), values[0], values[1]);
}

int64_t largestDivisor(int64_t number, int64_t limit) {
  int64_t divisor = std::max<int64_t>(std::min(number, limit), 1);
  while (number % divisor != 0)
    --divisor;
  return divisor;
}

Val select(Val condition, Operand yes, Operand no) {
  Builder &b = condition.owner();
  SmallVector<Val, 3> values = unify({yes, no}, b.i32(0));
  int64_t lanes = std::max(condition.lanes(), values[0].lanes());
  return b.makeOrFold<arith::SelectOp>(Value(condition), Value(spread(values[0], lanes)),
                                       Value(spread(values[1], lanes)));
}

Val fma(Val a, Operand b, Operand c) {
  SmallVector<Val, 3> values = unify({a, b, c});
  return compute<math::FmaOp>(values[0], values[1], values[2]);
}

Val join(ArrayRef<Val> parts) {
  if (parts.size() == 1)
    return parts.front();
  SmallVector<Value> lanes;
  for (Val part : parts)
    for (int64_t lane = 0; lane < part.lanes(); ++lane)
      lanes.push_back(part[lane]);
  Builder &b = parts.front().owner();
  return b.make<vector::FromElementsOp>(b.typeOf(parts.front().element(), std::ssize(lanes)),
                                        lanes);
}

Val spread(Val value, int64_t lanes) {
  if (value.lanes() == lanes)
    return value;
  Builder &b = value.owner();
  return b.makeOrFold<vector::BroadcastOp>(b.typeOf(value.type(), lanes), Value(value));
}

Val fold(Val lanes, Combine combine) {
  for (int64_t half = lanes.lanes() / 2; half > 0; half /= 2)
    lanes = combine(lanes.slice(0, half), lanes.slice(half, half));
  return lanes;
}

Var::Var(Val initial) {
  Builder &b = initial.owner();
  {
    // LLVM turns an allocation into registers only if it is in the entry block.
    OpBuilder::InsertionGuard guard(b.ops);
    b.ops.setInsertionPointToStart(b.entry);
    memory = b.make<memref::AllocaOp>(MemRefType::get({}, initial.type()));
  }
  set(initial);
}

Val Var::get() const { return memory.owner().make<memref::LoadOp>(Value(memory), ValueRange{}); }

void Var::set(Val value) const {
  memory.owner().make<memref::StoreOp>(Value(value), Value(memory), ValueRange{});
}

Type Builder::typeOf(Type element, int64_t lanes) const {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

Val Builder::constant(Type type, Operand number) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr value;
  if (isa<FloatType>(element))
    value = FloatAttr::get(element, number.real);
  else
    value = IntegerAttr::get(element, APInt(element.getIntOrFloatBitWidth(), number.integer, true,
                                            /*implicitTrunc=*/true));
  if (auto vector = dyn_cast<VectorType>(type))
    value = DenseElementsAttr::get(vector, value);
  return make<arith::ConstantOp>(value);
}

Val Builder::i32(int64_t number, int64_t lanes) {
  return constant(typeOf(ops.getI32Type(), lanes), number);
}

Val Builder::f32(double number, int64_t lanes) {
  return constant(typeOf(ops.getF32Type(), lanes), number);
}

Val Builder::iota(int64_t lanes) {
  if (lanes == 1)
    return i32(0);
  return make<arith::ConstantOp>(
      ops.getI32VectorAttr(llvm::to_vector(llvm::seq(static_cast<int32_t>(lanes)))));
}

void Builder::loop(Operand begin, Operand end, int64_t step, function_ref<void(Val)> body,
                   int64_t unroll) {
  if (!begin.value && !end.value && end.integer > begin.integer &&
      end.integer <= begin.integer + step)
    return body(i32(begin.integer));
  SmallVector<Val, 3> bounds = unify({begin, end, i32(step)});
  auto op = scf::ForOp::create(ops, loc, bounds[0], bounds[1], bounds[2]);
  if (unroll > 1)
    op->setAttr(tile::kUnrollAttr, ops.getI64IntegerAttr(unroll));
  OpBuilder::InsertionGuard guard(ops);
  ops.setInsertionPointToStart(op.getBody());
  body({*this, op.getInductionVar()});
}

void Builder::loopWhile(function_ref<Val()> condition, function_ref<void()> body) {
  auto op = scf::WhileOp::create(ops, loc, TypeRange{}, ValueRange{});
  OpBuilder::InsertionGuard guard(ops);
  ops.createBlock(&op.getBefore());
  make<scf::ConditionOp>(Value(condition()), ValueRange{});
  ops.createBlock(&op.getAfter());
  body();
  make<scf::YieldOp>();
}

void Builder::when(Val condition, function_ref<void()> yes, function_ref<void()> no) {
  if (matchPattern(Value(condition), m_One()))
    return yes();
  auto op = scf::IfOp::create(ops, loc, Value(condition), static_cast<bool>(no));
  OpBuilder::InsertionGuard guard(ops);
  ops.setInsertionPointToStart(op.thenBlock());
  yes();
  if (no) {
    ops.setInsertionPointToStart(op.elseBlock());
    no();
  }
}

} // namespace tenon::backend
