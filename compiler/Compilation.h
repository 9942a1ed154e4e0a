#pragma once

#include "compiler/Driver.h"
#include "compiler/DriverInput.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tenon::driver {

/// A model on its way through the passes. Diagnostics go to standard error as they arise.
class Compilation {
public:
  explicit Compilation(const InputOptions &input);
  /// For a model that `build` adds to an empty module.
  explicit Compilation(llvm::function_ref<void(mlir::ModuleOp)> build);

  /// Completes the artifact, or writes the stage that `options` ask for.
  void lower(const CompileOptions &options);

  mlir::func::FuncOp model() { return *module->getOps<mlir::func::FuncOp>().begin(); }

  mlir::MLIRContext context;
  llvm::SourceMgr sources;
  mlir::SourceMgrDiagnosticHandler diagnostics;
  fb::ArtifactT artifact;
  mlir::OwningOpRef<mlir::ModuleOp> module;

private:
  Compilation();
  void load(void (*registerDialects)(mlir::DialectRegistry &));
  void finishLoading();
};

} // namespace tenon::driver
