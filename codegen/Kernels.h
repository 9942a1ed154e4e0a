#pragma once

#include "codegen/Target.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tenon {

/// Machine code for `kernels`: a cubin for each, or one shared object for all. Kernels that have
/// been compiled before come from the cache, whose key is all that their code depends on.
std::vector<std::string> compileKernels(llvm::ArrayRef<mlir::func::FuncOp> kernels,
                                        const Target &target);

} // namespace tenon
