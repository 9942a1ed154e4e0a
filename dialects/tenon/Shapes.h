// Short ways to ask about and to spell the types of tensors.
#pragma once

#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Value.h>

namespace tenon::shapes {

using Extents = llvm::SmallVector<int64_t>;

/// The extent of an activation's first axis.
constexpr int64_t kRows = mlir::ShapedType::kDynamic;

inline mlir::RankedTensorType typeOf(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType());
}

inline mlir::Type elementTypeOf(mlir::Value tensor) { return typeOf(tensor).getElementType(); }

inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value tensor) { return typeOf(tensor).getShape(); }

/// The extent of the last axis.
inline int64_t widthOf(mlir::Value tensor) { return shapeOf(tensor).back(); }

/// The elements in one row of an activation.
inline int64_t rowSizeOf(mlir::Value rows) {
  return mlir::ShapedType::getNumElements(shapeOf(rows).drop_front());
}

inline Extents join(llvm::ArrayRef<int64_t> front, llvm::ArrayRef<int64_t> back) {
  Extents shape(front);
  llvm::append_range(shape, back);
  return shape;
}

/// The shape of `tensor` with `last` in place of its last axis.
inline Extents withLast(mlir::Value tensor, llvm::ArrayRef<int64_t> last) {
  return join(shapeOf(tensor).drop_back(), last);
}

} // namespace tenon::shapes
