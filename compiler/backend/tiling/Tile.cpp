#include "compiler/backend/Passes.h"
#include "compiler/backend/schedules/Schedules.h"
#include "compiler/backend/tiling/Buffers.h"
#include "compiler/backend/tiling/Costs.h"
#include "compiler/backend/tiling/Signature.h"
#include "runtime/Error.h"

#include <llvm/Support/Regex.h>

namespace tenon::backend {
#define GEN_PASS_DEF_TILEPASS
#include "compiler/backend/Passes.h.inc"

namespace {

void addNames(func::FuncOp task, StringRef list, ArrayRef<Attribute> more) {
  SetVector<Attribute> names;
  if (auto earlier = task->getAttrOfType<ArrayAttr>(list))
    names.insert_range(earlier);
  names.insert_range(more);
  task->setAttr(list, ArrayAttr::get(task.getContext(), names.getArrayRef()));
}

/// The names in the locations of a fused op, without the layer's number.
SmallVector<Attribute> describeMembers(FusedOp fused) {
  static const llvm::Regex kLayer(R"(\.[0-9]+\.)");
  mlir::Builder builder(fused);
  SmallVector<Attribute> names;
  for (Operation &op : fused.getBody().front().without_terminator()) {
    if (isView(&op))
      continue;
    auto named = op.getLoc()->findInstanceOf<NameLoc>();
    names.push_back(named ? builder.getStringAttr(kLayer.sub(".*.", named.getName()))
                          : op.getName().getIdentifier());
  }
  return names;
}

class Tiler {
public:
  Tiler(ModuleOp module, const Target &target)
      : target(target), symbols(module), tables(target, symbols),
        tuned(module->getAttrOfType<DictionaryAttr>(kTuningAttr)) {}

  /// In candidate `n`, each schedule takes its `n`-th alternative, if it has so many. Returns how
  /// many candidates there are besides 0.
  size_t tile(func::FuncOp model, size_t candidate);

  void addFillKernel() {
    Tiling tiling{target, symbols};
    scheduleFill(tiling).finish();
  }

private:
  /// The first fused op that had some signature, and its schedules so far.
  struct Shared {
    FusedOp fused;
    Signature signature;
    StringAttr digest;
    std::vector<Choices> alternatives;
    std::map<size_t, std::unique_ptr<Tiling>> candidates;
  };

  std::unique_ptr<Tiling> scheduleWith(const Shared &shared, int64_t maxRows, Choices choices);
  Shared &share(FusedOp fused, const Signature &signature, int64_t maxRows);
  const Tiling &candidateOf(Shared &shared, size_t candidate);
  func::FuncOp findTwin(func::FuncOp task);

  SmallVector<func::FuncOp> tasks;
  const Target &target;
  SymbolTable symbols;
  Tables tables;
  DictionaryAttr tuned;
  llvm::StringMap<std::unique_ptr<Shared>> known;
};

/// Different fused ops may still come to the same code, most often in steps of different sizes.
func::FuncOp Tiler::findTwin(func::FuncOp task) {
  for (func::FuncOp earlier : tasks) {
    if (earlier.getFunctionType() == task.getFunctionType() &&
        llvm::all_of(
            std::array{tile::kThreadsAttr, tile::kScratchAttr, tile::kResidentAttr,
                       tile::kRelaysAttr, tile::kStartsLateAttr},
            [&](StringRef name) { return earlier->getAttr(name) == task->getAttr(name); }) &&
        OperationEquivalence::isRegionEquivalentTo(&earlier.getBody(), &task.getBody(),
                                                   OperationEquivalence::IgnoreLocations)) {
      symbols.erase(task);
      return earlier;
    }
  }
  return tasks.emplace_back(task);
}

std::unique_ptr<Tiling> Tiler::scheduleWith(const Shared &shared, int64_t maxRows,
                                            Choices choices) {
  auto tiling = std::make_unique<Tiling>(Tiling{target, symbols, maxRows});
  tiling->choices = std::move(choices);
  try {
    schedule(*tiling, shared.fused);
    for (Task &task : tiling->tasks)
      task.finish();
  } catch (const Error &) {
    for (Task &task : tiling->tasks)
      symbols.erase(task.function);
    throw;
  }
  describeCosts(shared.fused, *tiling);
  for (Task &task : tiling->tasks) {
    task.function = findTwin(task.function);
    addNames(task.function, tile::kFusedAttr, describeMembers(shared.fused));
    addNames(task.function, plan::kSchedulesAttr, shared.digest);
  }
  return tiling;
}

Tiler::Shared &Tiler::share(FusedOp fused, const Signature &signature, int64_t maxRows) {
  std::unique_ptr<Shared> &shared = known[signature.key];
  if (shared)
    return *shared;
  auto digest = StringAttr::get(fused.getContext(), Signature::digest(fused, maxRows, symbols));
  shared = std::make_unique<Shared>(Shared{fused, signature, digest});
  Choices choices(tuned ? tuned.getAs<DictionaryAttr>(digest) : nullptr);
  shared->candidates[0] = scheduleWith(*shared, maxRows, std::move(choices));
  shared->alternatives = shared->candidates[0]->choices.alternatives();
  // So that tuning is measured against the defaults as a whole.
  if (tuned)
    shared->alternatives.emplace(shared->alternatives.begin());
  return *shared;
}

const Tiling &Tiler::candidateOf(Shared &shared, size_t candidate) {
  const Tiling &first = *shared.candidates[0];
  auto [entry, isNew] = shared.candidates.try_emplace(candidate);
  try {
    if (isNew && candidate <= shared.alternatives.size())
      entry->second = scheduleWith(shared, first.maxRows, shared.alternatives[candidate - 1]);
  } catch (const Error &) {
    // The alternative does not fit the target.
    return first;
  }
  return entry->second ? *entry->second : first;
}

/// Launches tasks that were made for the subjects `original` on those of `signature`.
void launch(OpBuilder builder, Buffers &buffers, FusedOp fused, const Tiling &tiling,
            const Signature &original, const Signature &signature) {
  Location loc = builder.getUnknownLoc();
  if (tiling.slab) {
    auto slab = plan::SlabOp::create(builder, loc, tiling.slab->ratio, tiling.slab->maxEntries,
                                     tiling.slab->entryBytes);
    builder.createBlock(&slab.getRegion());
  }
  auto temporaries = llvm::map_to_vector(tiling.temporaries, [&](const Tiling::Temporary &buffer) {
    return buffers.allocate(buffer.bytes, buffer.perRow);
  });
  const auto &subjects = original.subjects;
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

size_t Tiler::tile(func::FuncOp model, size_t candidate) {
  OpBuilder builder(model);
  int64_t maxRows = maxRowsOf(model);
  std::string name = model.getName().str();
  if (candidate > 0)
    name += "_candidate_" + std::to_string(candidate);
  auto program = plan::ProgramOp::create(builder, model.getLoc(), name, maxRows);
  builder.createBlock(&program.getRegion());
  // The buffers go before this, and the launches after it.
  auto divider = plan::BindOp::create(builder, model.getLoc(), builder.getType<plan::BufferType>(),
                                      plan::Space::Rows);
  Buffers buffers(program, tables, symbols);
  size_t alternatives = 0;
  NamedAttrList choices;
  for (FusedOp fused : model.getOps<FusedOp>()) {
    Signature signature(fused, maxRows, symbols);
    Shared &shared = share(fused, signature, maxRows);
    const Tiling &tiling = candidateOf(shared, candidate);
    launch(builder, buffers, fused, tiling, shared.signature, signature);
    alternatives = std::max(alternatives, shared.alternatives.size());
    if (DictionaryAttr taken = tiling.choices.describe(model.getContext()); !taken.empty())
      choices.set(shared.digest, taken);
  }
  divider.erase();
  if (model->hasAttr(kDraftAttr))
    program->setAttr(kDraftAttr, builder.getUnitAttr());
  if (candidate > 0)
    program->setAttr(plan::kCandidateAttr, builder.getIndexAttr(static_cast<int64_t>(candidate)));
  if (!choices.empty())
    program->setAttr(plan::kChoicesAttr, choices.getDictionary(model.getContext()));
  // `tenon tune` runs no draft.
  return model->hasAttr(kDraftAttr) ? 0 : alternatives;
}

struct TilePass : impl::TilePassBase<TilePass> {
  using Base::Base;
  void runOnOperation() override {
    auto models = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    if (failed(withTarget(getOperation(), targetName, [&](const Target &target) {
          Tiler tiler(getOperation(), target);
          for (func::FuncOp model : models) {
            size_t others = tiler.tile(model, 0);
            for (size_t i = 1; i <= others && getOperation()->hasAttr(kCandidatesAttr); ++i)
              tiler.tile(model, i);
          }
          tiler.addFillKernel();
        })))
      return signalPassFailure();
    for (func::FuncOp model : models)
      model.erase();
  }
};

} // namespace
} // namespace tenon::backend
