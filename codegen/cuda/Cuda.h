#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <string>

namespace tenon::cuda {

/// One translation unit of CUDA C++ with `kernels` and the tasks that they call.
std::string emitSource(llvm::ArrayRef<mlir::func::FuncOp> kernels);

/// Everything besides the source that decides what `compile` gives.
std::string describeToolchain(llvm::StringRef target);

/// A cubin. Throws `Error` if NVRTC refuses the source, or has to serialize its `wgmma`.
std::string compile(const std::string &source, llvm::StringRef target);

} // namespace tenon::cuda
