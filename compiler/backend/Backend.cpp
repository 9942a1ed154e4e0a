#include "compiler/backend/Backend.h"

#include "codegen/cpu/Cpu.h"
#include "compiler/backend/Passes.h"
#include "dialects/tenon/Tenon.h"
#include "runtime/Error.h"

using namespace mlir;

namespace tenon {
namespace backend {

#define GEN_PASS_REGISTRATION
#include "compiler/backend/Passes.h.inc"

LogicalResult withTarget(ModuleOp module, StringRef name, function_ref<void(const Target &)> body) {
  llvm::Expected<Target> target = Target::parse(name);
  if (!target)
    return module.emitError(llvm::toString(target.takeError()));
  try {
    body(*target);
  } catch (const Error &error) {
    return emitError(NameLoc::get(StringAttr::get(module.getContext(), name)), error.what());
  }
  return success();
}

int64_t maxRowsOf(func::FuncOp function) {
  return cast<StepType>(function.getArgumentTypes().front()).getMaxRows();
}

} // namespace backend

void registerBackendDialects(DialectRegistry &registry) {
  registry.insert<tile::TileDialect, plan::PlanDialect, memref::MemRefDialect, scf::SCFDialect,
                  vector::VectorDialect>();
  cpu::registerDialects(registry);
}

void registerBackendPasses() { backend::registerBackendPasses(); }

void buildBackend(OpPassManager &passes, const Target &target, Stage until) {
  using namespace backend;
  std::string name = target.gpu ? target.name : target.name + ":" + target.architecture;
  passes.addPass(createSpreadWorkPass({name}));
  passes.addPass(createFusePass({name}));
  passes.addPass(createFuseProloguesPass());
  if (until == Stage::Fused)
    return;
  passes.addPass(createTilePass({name}));
  if (until == Stage::Tiled)
    return;
  passes.addPass(createPlanLaunchesPass({name}));
  passes.addPass(createPlanMemoryPass());
  passes.addPass(createCheckPlanPass());
}

} // namespace tenon
