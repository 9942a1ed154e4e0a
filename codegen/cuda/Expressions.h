#pragma once

#include <mlir/IR/Operation.h>

#include <string>

namespace tenon::cuda {

/// The C++ type of one lane of `type`. Integers are unsigned.
std::string laneType(mlir::Type type);

/// A scalar constant, bit for bit.
std::string literal(mlir::Attribute value);

bool hasExpression(mlir::Operation *op);

/// One lane of an `arith` or `math` op, given that lane of its operands. Throws `Error` for an op
/// that has no CUDA form.
std::string expression(mlir::Operation *op, llvm::ArrayRef<std::string> operands);

/// The definition of `name`, a function that issues one `wgmma` with `sums` sums a thread.
std::string defineWgmma(llvm::StringRef name, int64_t sums, bool fragment, bool transposed,
                        bool e5m2);

} // namespace tenon::cuda
