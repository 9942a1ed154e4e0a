// Runs single passes on IR, with the options of mlir-opt.
#include "compiler/backend/Backend.h"
#include "compiler/passes/Passes.h"

#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  tenon::registerModelDialects(registry);
  tenon::registerBackendDialects(registry);
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  tenon::registerModelPasses();
  tenon::registerBackendPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Tenon's passes\n", registry));
}
