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

SmallVector<func::FuncOp> tasksOf(func::FuncOp kernel, const SymbolTable &symbols) {
  SmallVector<func::FuncOp> tasks;
  kernel.walk([&](func::CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCalleeAttr().getAttr());
    if (callee->hasAttr(tile::kFusedAttr))
      tasks.push_back(callee);
  });
  if (tasks.empty())
    tasks.push_back(kernel);
  return tasks;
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
  passes.addPass(createFindPeriodsPass());
  passes.addPass(createShareCoresPass({name}));
  if (until == Stage::Fused)
    return;
  passes.addPass(createTilePass({name}));
  if (until == Stage::Tiled)
    return;
  passes.addPass(createPlanLaunchesPass({name}));
  passes.addPass(createNameKernelsPass());
  passes.addPass(createPlanMemoryPass());
  passes.addPass(createCheckPlanPass());
}

} // namespace tenon
