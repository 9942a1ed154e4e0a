#include "compiler/backend/Passes.h"
#include "compiler/backend/schedules/Schedules.h"
#include "compiler/backend/tiling/Buffers.h"
#include "compiler/backend/tiling/Signature.h"

#include <llvm/Support/Regex.h>

namespace tenon::backend {
#define GEN_PASS_DEF_TILEPASS
#include "compiler/backend/Passes.h.inc"

namespace {

/// Adds the names in the locations of a fused op to those of `task`, without the layer's number.
void describeMembers(FusedOp fused, func::FuncOp task) {
  static const llvm::Regex kLayer(R"(\.[0-9]+\.)");
  mlir::Builder builder(fused);
  SetVector<Attribute> names;
  if (auto earlier = task->getAttrOfType<ArrayAttr>(tile::kFusedAttr))
    names.insert_range(earlier);
  for (Operation &op : fused.getBody().front().without_terminator()) {
    if (isView(&op))
      continue;
    auto named = op.getLoc()->findInstanceOf<NameLoc>();
    names.insert(named ? builder.getStringAttr(kLayer.sub(".*.", named.getName()))
                       : op.getName().getIdentifier());
  }
  task->setAttr(tile::kFusedAttr, builder.getArrayAttr(names.getArrayRef()));
}

class Tiler {
public:
  Tiler(ModuleOp module, const Target &target)
      : target(target), symbols(module), tables(target, symbols) {}

  void tile(func::FuncOp model);

  void addFillKernel() {
    Tiling tiling{target, symbols};
    scheduleFill(tiling).finish();
  }

private:
  /// The tasks of the first fused op that had some signature.
  struct Shared {
    Signature signature;
    Tiling tiling;
  };

  void launch(OpBuilder builder, Buffers &buffers, FusedOp fused, int64_t maxRows);
  func::FuncOp findTwin(func::FuncOp task);

  SmallVector<func::FuncOp> tasks;
  const Target &target;
  SymbolTable symbols;
  Tables tables;
  llvm::StringMap<std::unique_ptr<Shared>> known;
};

/// Different fused ops may still come to the same code, most often in steps of different sizes.
func::FuncOp Tiler::findTwin(func::FuncOp task) {
  for (func::FuncOp earlier : tasks) {
    if (earlier.getFunctionType() == task.getFunctionType() &&
        llvm::all_of(
            std::array{tile::kThreadsAttr, tile::kScratchAttr, tile::kResidentAttr},
            [&](StringRef name) { return earlier->getAttr(name) == task->getAttr(name); }) &&
        OperationEquivalence::isRegionEquivalentTo(&earlier.getBody(), &task.getBody(),
                                                   OperationEquivalence::IgnoreLocations)) {
      symbols.erase(task);
      return earlier;
    }
  }
  return tasks.emplace_back(task);
}

void Tiler::launch(OpBuilder builder, Buffers &buffers, FusedOp fused, int64_t maxRows) {
  Signature signature(fused, maxRows, symbols);
  std::unique_ptr<Shared> &shared = known[signature.key];
  if (!shared) {
    shared = std::make_unique<Shared>(Shared{signature, {target, symbols, maxRows}});
    schedule(shared->tiling, fused);
    for (Task &task : shared->tiling.tasks) {
      task.finish();
      task.function = findTwin(task.function);
      describeMembers(fused, task.function);
    }
  }

  const Tiling &tiling = shared->tiling;
  Location loc = builder.getUnknownLoc();
  if (tiling.slab) {
    auto slab = plan::SlabOp::create(builder, loc, tiling.slab->ratio, tiling.slab->maxEntries,
                                     tiling.slab->entryBytes);
    builder.createBlock(&slab.getRegion());
  }
  auto temporaries = llvm::map_to_vector(tiling.temporaries, [&](const Tiling::Temporary &buffer) {
    return buffers.allocate(buffer.bytes, buffer.perRow);
  });
  const auto &subjects = shared->signature.subjects;
  for (const Task &task : tiling.tasks) {
    SmallVector<Value> operands;
    SmallVector<int64_t> writes;
    for (BufferUse use : task.buffers) {
      if (use.subject)
        use.subject = signature.subjects[llvm::find(subjects, use.subject) - subjects.begin()];
      if (use.written)
        writes.push_back(std::ssize(operands));
      operands.push_back(use.kind == BufferUse::Temporary ? temporaries[use.number]
                                                          : buffers.find(use));
    }
    plan::LaunchOp::create(builder, loc, func::FuncOp(task.function).getName(), operands, writes,
                           builder.getArrayAttr(task.grid),
                           fused->getAttrOfType<IntegerAttr>(kReachAttr), false, task.weightBytes,
                           task.nanoseconds);
  }
}

void Tiler::tile(func::FuncOp model) {
  OpBuilder builder(model);
  int64_t maxRows = maxRowsOf(model);
  auto program = plan::ProgramOp::create(builder, model.getLoc(), model.getName(), maxRows);
  builder.createBlock(&program.getRegion());
  // The buffers go before this, and the launches after it.
  auto divider = plan::BindOp::create(builder, model.getLoc(), builder.getType<plan::BufferType>(),
                                      plan::Space::Rows);
  Buffers buffers(program, tables, symbols);
  for (FusedOp fused : model.getOps<FusedOp>())
    launch(builder, buffers, fused, maxRows);
  divider.erase();
}

struct TilePass : impl::TilePassBase<TilePass> {
  using Base::Base;
  void runOnOperation() override {
    auto models = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    if (failed(withTarget(getOperation(), targetName, [&](const Target &target) {
          Tiler tiler(getOperation(), target);
          for (func::FuncOp model : models)
            tiler.tile(model);
          tiler.addFillKernel();
        })))
      return signalPassFailure();
    for (func::FuncOp model : models)
      model.erase();
  }
};

} // namespace
} // namespace tenon::backend
