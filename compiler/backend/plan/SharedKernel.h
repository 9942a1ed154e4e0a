#pragma once

#include "codegen/Target.h"
#include "dialects/plan/Plan.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tenon::backend {

/// A task within a launch, which gives it the next range of its blocks.
struct Member {
  mlir::func::FuncOp task;
  plan::GridAttr grid;
};

/// Adds a kernel that takes the buffers of all `members` in turn. In a relay it has one block for
/// each multiprocessor, whatever the members' grids.
mlir::func::FuncOp shareKernel(const Target &target, mlir::SymbolTable &symbols,
                               llvm::ArrayRef<Member> members, bool relay);

} // namespace tenon::backend
