// Builds `linalg.generic`s and reshapes of activations from index notation.
#pragma once

#include "compiler/passes/Scalar.h"
#include "dialects/tenon/Shapes.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tenon::algebra {

/// An operand of a generic, and the element of it that each iteration reads.
struct Read {
  /// An activation follows the first loops, and any other tensor the last ones.
  Read(mlir::Value tensor) : tensor(tensor) {}
  template <typename Type>
  Read(mlir::detail::TypedValue<Type> tensor) : tensor(tensor) {}
  Read(mlir::Value tensor, llvm::ArrayRef<mlir::AffineExpr> indices)
      : tensor(tensor), indices(indices) {}

  mlir::Value tensor;
  llvm::SmallVector<mlir::AffineExpr> indices;
};

/// A function of one `Scalar` for each operand, or of an array of them all.
class Body {
public:
  template <typename Function>
    requires(!std::same_as<Function, Body>)
  Body(Function function) : function(spread(function)) {}

  Scalar operator()(llvm::ArrayRef<Scalar> elements) const { return function(elements); }

private:
  template <typename Function>
  static auto spread(Function function) {
    using Traits = llvm::function_traits<Function>;
    if constexpr (!std::is_same_v<typename Traits::template arg_t<0>, Scalar>)
      return function;
    else
      return [function](llvm::ArrayRef<Scalar> elements) {
        return [&]<size_t... I>(std::index_sequence<I...>) {
          return function(elements[I]...);
        }(std::make_index_sequence<Traits::num_args>());
      };
  }

  std::function<Scalar(llvm::ArrayRef<Scalar>)> function;
};

enum class Fold : uint8_t { Sum, Max, Xor };

class Algebra : public mlir::ImplicitLocOpBuilder {
public:
  /// Starts at the top of `model`, where it asks for the number of rows. All its tensors take that
  /// one value, so that equal ones can be merged.
  explicit Algebra(mlir::func::FuncOp model);

  mlir::Value getRowCount() const { return rowCount; }

  mlir::AffineExpr loop(unsigned index) { return getAffineDimExpr(index); }
  mlir::AffineExpr fixed(int64_t index) { return getAffineConstantExpr(index); }

  static mlir::RankedTensorType tensorOf(llvm::ArrayRef<int64_t> shape, mlir::Type element) {
    return mlir::RankedTensorType::get(shape, element);
  }

  /// Has a loop for each axis of `type`, and rounds the body's value to its elements.
  mlir::Value map(mlir::Type type, llvm::ArrayRef<Read> reads, const Body &body);

  /// Has a loop for each of `loops`, and folds the body's values over the last.
  mlir::Value reduce(Fold fold, llvm::ArrayRef<int64_t> loops, mlir::Type element,
                     llvm::ArrayRef<Read> reads, const Body &body);
  /// A float32 sum.
  mlir::Value sum(llvm::ArrayRef<int64_t> loops, llvm::ArrayRef<Read> reads, const Body &body) {
    return reduce(Fold::Sum, loops, getF32Type(), reads, body);
  }

  mlir::Value convert(mlir::Value rows, mlir::Type element);
  mlir::Value reshape(mlir::Value rows, llvm::ArrayRef<int64_t> shape);
  /// Along the last axis.
  mlir::Value concat(mlir::ValueRange parts);
  mlir::Value slice(mlir::Value rows, int64_t axis, int64_t from, int64_t count);

  template <typename Element>
  mlir::Value constant(llvm::ArrayRef<int64_t> shape, mlir::Type element,
                       llvm::ArrayRef<Element> values) {
    return mlir::arith::ConstantOp::create(
        *this, mlir::DenseElementsAttr::get(tensorOf(shape, element), values));
  }

private:
  mlir::Value empty(mlir::RankedTensorType type);
  mlir::Value generic(unsigned loops, llvm::ArrayRef<Read> reads, mlir::Value init,
                      const Body &body);
  llvm::SmallVector<mlir::OpFoldResult> sizesOf(llvm::ArrayRef<int64_t> shape);

  mlir::Value rowCount;
};

inline Scalar identity(Scalar x) { return x; }

} // namespace tenon::algebra
