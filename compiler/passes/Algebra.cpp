#include "compiler/passes/Algebra.h"

#include "dialects/tenon/Tenon.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;
using namespace tenon::shapes;

namespace tenon::algebra {

Algebra::Algebra(func::FuncOp model) : ImplicitLocOpBuilder(model.getLoc(), model.getContext()) {
  setInsertionPointToStart(&model.front());
  auto arguments = model.getArguments();
  auto *input = llvm::find_if(arguments, [](Value value) { return isActivation(value.getType()); });
  Value rows = input != arguments.end()
                   ? Value(*input)
                   : PositionsOp::create(*this, tensorOf(kRows, getI32Type()), arguments.front());
  rowCount = tensor::DimOp::create(*this, rows, 0);
}

Value Algebra::empty(RankedTensorType type) {
  return tensor::EmptyOp::create(*this, type, rowCount);
}

Value Algebra::generic(unsigned loops, ArrayRef<Read> reads, Value init, const Body &body) {
  AffineMap all = getMultiDimIdentityMap(loops);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (const Read &read : reads) {
    unsigned rank = typeOf(read.tensor).getRank();
    inputs.push_back(read.tensor);
    if (!read.indices.empty())
      maps.push_back(AffineMap::get(loops, 0, read.indices, context));
    else if (typeOf(read.tensor).hasStaticShape())
      maps.push_back(AffineMap::getMinorIdentityMap(loops, rank, context));
    else
      maps.push_back(all.getMajorSubMap(rank));
  }
  unsigned parallel = typeOf(init).getRank();
  maps.push_back(all.getMajorSubMap(parallel));
  SmallVector<utils::IteratorType> iterators(parallel, utils::IteratorType::parallel);
  iterators.resize(loops, utils::IteratorType::reduction);

  auto op = linalg::GenericOp::create(*this, init.getType(), inputs, init, maps, iterators);
  InsertionGuard guard(*this);
  Block *block = createBlock(&op.getRegion());
  SmallVector<Scalar> elements;
  for (Value operand : op.getOperands())
    elements.emplace_back(block->addArgument(elementTypeOf(operand), getLoc()));
  linalg::YieldOp::create(*this, body(elements).to(elementTypeOf(init)).get());
  return op.getResult(0);
}

Value Algebra::map(Type type, ArrayRef<Read> reads, const Body &body) {
  auto result = cast<RankedTensorType>(type);
  return generic(result.getRank(), reads, empty(result),
                 [&](ArrayRef<Scalar> elements) { return body(elements.drop_back()); });
}

static TypedAttr startOf(Fold fold, Type element, Builder &builder) {
  if (fold != Fold::Max)
    return builder.getZeroAttr(element);
  if (isa<FloatType>(element))
    return builder.getFloatAttr(element, -std::numeric_limits<double>::infinity());
  return builder.getIntegerAttr(element, APInt::getSignedMinValue(element.getIntOrFloatBitWidth()));
}

Value Algebra::reduce(Fold fold, ArrayRef<int64_t> loops, Type element, ArrayRef<Read> reads,
                      const Body &body) {
  Value start = arith::ConstantOp::create(*this, startOf(fold, element, *this));
  Value init = linalg::FillOp::create(*this, start, empty(tensorOf(loops.drop_back(), element)))
                   .getResult(0);
  return generic(loops.size(), reads, init, [&](ArrayRef<Scalar> elements) {
    Scalar value = body(elements.drop_back()).to(element);
    if (fold == Fold::Sum)
      return value + elements.back();
    return fold == Fold::Max ? value.atLeast(elements.back()) : value ^ elements.back();
  });
}

Value Algebra::convert(Value rows, Type element) {
  return elementTypeOf(rows) == element ? rows : map(typeOf(rows).clone(element), {rows}, identity);
}

SmallVector<OpFoldResult> Algebra::sizesOf(ArrayRef<int64_t> shape) {
  SmallVector<OpFoldResult> sizes = getAsIndexOpFoldResult(context, shape);
  sizes.front() = rowCount;
  return sizes;
}

Value Algebra::reshape(Value rows, ArrayRef<int64_t> shape) {
  if (shapeOf(rows) == shape)
    return rows;
  Operation *earlier = rows.getDefiningOp();
  if (isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(earlier) &&
      typeOf(earlier->getOperand(0)).getRank() > 1)
    return reshape(earlier->getOperand(0), shape);

  // Axes are grouped without the first, so that the rows stay an axis of their own.
  ArrayRef<int64_t> from = shapeOf(rows).drop_front();
  ArrayRef<int64_t> to = shape.drop_front();
  bool expands = to.size() > from.size();
  std::optional<SmallVector<ReassociationIndices>> groups;
  if (from.size() != to.size())
    groups = expands ? getReassociationIndicesForCollapse(to, from)
                     : getReassociationIndicesForCollapse(from, to);
  if (!groups) {
    auto whole = [](size_t rank) {
      return SmallVector<ReassociationIndices>{
          {0}, llvm::to_vector<2>(llvm::seq<int64_t>(1, int64_t(rank)))};
    };
    Value flat = tensor::CollapseShapeOp::create(*this, rows, whole(from.size() + 1));
    return tensor::ExpandShapeOp::create(*this, typeOf(rows).clone(shape), flat,
                                         whole(shape.size()), sizesOf(shape));
  }
  for (ReassociationIndices &group : *groups)
    for (int64_t &axis : group)
      ++axis;
  groups->insert(groups->begin(), ReassociationIndices{0});
  if (expands)
    return tensor::ExpandShapeOp::create(*this, typeOf(rows).clone(shape), rows, *groups,
                                         sizesOf(shape));
  return tensor::CollapseShapeOp::create(*this, rows, *groups);
}

Value Algebra::concat(ValueRange parts) {
  if (parts.size() == 1)
    return parts[0];
  return tensor::ConcatOp::create(*this, std::ssize(shapeOf(parts[0])) - 1, parts);
}

Value Algebra::slice(Value rows, int64_t axis, int64_t from, int64_t count) {
  if (count == shapeOf(rows)[axis])
    return rows;
  SmallVector<OpFoldResult> sizes = sizesOf(shapeOf(rows));
  SmallVector<OpFoldResult> offsets(sizes.size(), getIndexAttr(0));
  SmallVector<OpFoldResult> strides(sizes.size(), getIndexAttr(1));
  offsets[axis] = getIndexAttr(from);
  sizes[axis] = getIndexAttr(count);
  return tensor::ExtractSliceOp::create(*this, rows, offsets, sizes, strides);
}

} // namespace tenon::algebra
