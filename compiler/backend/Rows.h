// What fusion and tiling both know about activations. They see one as rows of *columns*: its
// elements past the first axis, numbered in memory order.
#pragma once

#include "dialects/tenon/Tenon.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

namespace tenon::backend {

using namespace mlir;

/// An `i64` on a fused op's member: its columns are this many runs, each cut into the segments.
constexpr StringLiteral kRunsAttr = "tenon.runs";
/// An `i64` on a fused op: how many cores it has, if not all.
constexpr StringLiteral kCoresAttr = "tenon.cores";
/// An `i64` on a fused op: it is needed only on the last row of each group of this many positions.
constexpr StringLiteral kPeriodAttr = "tenon.period";
inline int64_t periodOf(FusedOp fused) {
  auto period = fused->getAttrOfType<IntegerAttr>(kPeriodAttr);
  return period ? period.getInt() : 1;
}

/// The fewest and the most columns that a block of a contraction has for its epilogue.
constexpr int64_t kNarrowestTile = 16, kWidestTile = 128;

/// The columns of a tensor or the slots of a selection, and their type and size.
int64_t widthOf(Value value);
Type elementOf(Value value);
int64_t rowBytes(Value value);
int64_t runsOf(Value value);

/// Whether `op` only shows stored values in another way, and so costs nothing to repeat.
bool isView(Operation *op);
Value withoutReshapes(Value value);
/// The value whose buffer holds `value`.
Value storedAs(Value value);

/// A view before any `tenon.select`, the commit that published it, and its cache.
Value wholeView(Value view);
CommitOp commitOf(Value view);
CacheOp cacheOf(Value view, const SymbolTable &symbols);
int64_t ratioOf(FlatSymbolRefAttr space, const SymbolTable &symbols);

/// The operands whose values `op` reads.
ValueRange inputsOf(Operation *op);
/// The points that `op` visits for one row.
int64_t workOf(Operation *op);
/// As `workOf`, but a point with many operands counts several times.
int64_t costOf(Operation *op);
/// How many ops compute something from `value`, through any views.
int64_t countReads(Value value);
/// The turns of the loops in the body of `op`, if it is a generic.
int64_t loopTurns(Operation *op);
/// Whether `value` is computed once and kept, since computing it at each use would repeat work.
bool needsScratch(Value value);

/// The parts of a contraction's result that read different weights or inputs: picks, or groups.
int64_t partsOf(ContractOp op);

/// Whether, in a step of few rows, blocks with `columns` columns of each of `members` would be few
/// and have a lot of weights each.
bool isTooWide(ArrayRef<ContractOp> members, int64_t columns, int64_t cores);

/// Whether the kernel that makes the input of `op` has waited for the same routes.
bool routesAreSettled(ContractOp op);

/// The extent of a generic's reduction loop, or 1.
int64_t reducedLength(linalg::GenericOp op);
/// The op that adds a value into a reduction, and the constant that it starts from.
Operation *combinerOf(linalg::GenericOp op);
Value startingValue(linalg::GenericOp op);
/// Whether `op` is a reduction that several lanes share. Each lane does a short one, or one that
/// strides through memory, alone.
bool isSharedReduction(Operation *op);

void eraseDeadOps(Block &block);

// The following serve any type with the arithmetic of an index.

template <typename T>
T evaluateAffine(AffineExpr expr, ArrayRef<T> point) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return T(constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return point[dim.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  T lhs = evaluateAffine(binary.getLHS(), point);
  if (expr.getKind() == AffineExprKind::Add)
    return lhs + evaluateAffine(binary.getRHS(), point);
  int64_t rhs = cast<AffineConstantExpr>(binary.getRHS()).getValue();
  if (expr.getKind() == AffineExprKind::Mul)
    return lhs * rhs;
  if (expr.getKind() == AffineExprKind::Mod)
    return lhs % rhs;
  return expr.getKind() == AffineExprKind::FloorDiv ? lhs / rhs : (lhs + T(rhs - 1)) / rhs;
}

/// The coordinates of a column of an activation, with 0 for the row.
template <typename T>
SmallVector<T, 0> coordinatesOf(Value value, T column) {
  ArrayRef<int64_t> shape = cast<ShapedType>(value.getType()).getShape();
  SmallVector<T, 0> point(shape.size(), T(0));
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    point[axis] = axis == 1 ? column : column % shape[axis];
    if (axis > 1)
      column = column / shape[axis];
  }
  return point;
}

/// The column of `input` that `map` reads at `point`. All of a table counts as one row.
template <typename T>
T columnAt(Value input, AffineMap map, ArrayRef<T> point) {
  T column(0);
  for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
    int64_t extent = cast<ShapedType>(input.getType()).getDimSize(axis);
    if (ShapedType::isStatic(extent))
      column = column * extent + evaluateAffine(expr, point);
  }
  return column;
}

/// The column of its operand that a reshape or a slice shows at `column`.
template <typename T>
T columnBehind(Operation *view, const T &column) {
  auto slice = dyn_cast<tensor::ExtractSliceOp>(view);
  if (!slice)
    return column;
  T behind(0), rest = column;
  int64_t stride = 1;
  for (int64_t axis = slice.getSourceType().getRank() - 1; axis >= 0; --axis) {
    int64_t size = slice.getStaticSizes()[axis];
    if (ShapedType::isDynamic(size))
      break;
    behind = behind + (rest % size + T(slice.getStaticOffsets()[axis])) * stride;
    rest = rest / size;
    stride *= slice.getSourceType().getDimSize(axis);
  }
  return behind;
}

} // namespace tenon::backend
