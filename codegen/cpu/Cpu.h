#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <string>

namespace tenon::cpu {

void registerDialects(mlir::DialectRegistry &registry);

/// A module of its own with `kernel` and the tasks that it calls.
mlir::OwningOpRef<mlir::ModuleOp> isolate(mlir::func::FuncOp kernel);

/// Lowers an isolated kernel to the LLVM dialect, with the signature of `abi::CpuKernel`.
void lowerToLlvm(mlir::ModuleOp module);

/// Everything besides the module that decides what `compile` gives.
std::string describeToolchain(llvm::StringRef architecture);

/// An object file for a lowered module.
std::string compile(mlir::ModuleOp module, llvm::StringRef architecture);

/// A shared object.
std::string link(llvm::ArrayRef<std::string> objects);

} // namespace tenon::cpu
