// A step of few rows waits for one load after another, unless they are all started together.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tenon::backend {

/// Moves the reads of positions and pages before `point`, where the task waits for its inputs.
void hoistReads(mlir::func::FuncOp task, mlir::Operation *point);

/// Moves loads from the `inputs`, which the task does not write, up through their blocks as far as
/// the wait, past barriers and loops.
void hoistLoads(mlir::func::FuncOp task, llvm::ArrayRef<mlir::Value> inputs);

} // namespace tenon::backend
