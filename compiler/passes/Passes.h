// The passes that need no target. Passes.td describes each.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>

namespace tenon {

#define GEN_PASS_DECL
#include "compiler/passes/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "compiler/passes/Passes.h.inc"

/// The dialects that a model may be written in.
void registerModelDialects(mlir::DialectRegistry &registry);

/// The module's one function, if its signature is that of a model. Otherwise reports an error.
mlir::FailureOr<mlir::func::FuncOp> findModel(mlir::ModuleOp module);

/// The name of the result that tokens are drawn from, and of the output that gets them.
constexpr llvm::StringLiteral kLogitsName = "logits";
constexpr llvm::StringLiteral kSampledName = "sampled";

} // namespace tenon
