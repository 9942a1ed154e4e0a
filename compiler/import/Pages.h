#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tenon {

/// The tokens in one page of the append-only caches of `model`, which kernels and the runtime must
/// agree on. Throws `Error` if the caches' ratios would need too many.
int64_t pageTokensOf(mlir::ModuleOp model);

} // namespace tenon
