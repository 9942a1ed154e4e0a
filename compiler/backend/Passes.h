#pragma once

#include "codegen/Target.h"
#include "dialects/plan/Plan.h"
#include "dialects/tile/Tile.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/Pass/Pass.h>

namespace tenon::backend {

#define GEN_PASS_DECL
#include "compiler/backend/Passes.h.inc"

/// Runs `body` for the target called `name`, and reports an `Error` from it on `module`.
mlir::LogicalResult withTarget(mlir::ModuleOp module, llvm::StringRef name,
                               llvm::function_ref<void(const Target &)> body);

/// The most rows in a step of the model `function`, or 0 if there is no limit.
int64_t maxRowsOf(mlir::func::FuncOp function);

/// The tasks that share `kernel`, the heaviest last. That is the kernel itself unless it is a pack.
llvm::SmallVector<mlir::func::FuncOp> tasksOf(mlir::func::FuncOp kernel,
                                              const mlir::SymbolTable &symbols);

} // namespace tenon::backend
