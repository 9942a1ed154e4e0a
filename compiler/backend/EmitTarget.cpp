// Writes a planned module as one target of an artifact.
#include "codegen/Kernels.h"
#include "codegen/cuda/Cuda.h"
#include "compiler/backend/Backend.h"
#include "compiler/backend/Passes.h"
#include "compiler/import/Sources.h"
#include "runtime/Error.h"
#include "runtime/artifact/Abi.h"

using namespace mlir;

namespace tenon {
namespace {

/// The functions that are launched, as opposed to those that are only called.
SmallVector<func::FuncOp> kernelsOf(ModuleOp module) {
  DenseSet<StringRef> called, launched;
  module.walk([&](func::CallOp call) { called.insert(call.getCallee()); });
  module.walk([&](plan::LaunchOp launch) { launched.insert(launch.getCallee()); });
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(), [&](func::FuncOp function) {
    return launched.contains(function.getName()) || !called.contains(function.getName());
  });
}

std::vector<uint8_t> bytesOf(ElementsAttr value) {
  auto dense = dyn_cast<DenseElementsAttr>(value);
  if (!dense || dense.getElementType().isIndex() ||
      dense.getElementType().getIntOrFloatBitWidth() % 8 != 0)
    fail("a constant tensor must be dense, with elements of whole bytes");
  std::vector<uint8_t> bytes;
  for (int64_t i = 0; i < (dense.isSplat() ? dense.getNumElements() : 1); ++i)
    llvm::append_range(bytes, dense.getRawData());
  return bytes;
}

class Writer {
public:
  Writer(ModuleOp module, const Target &target, const fb::ArtifactT &ports) : symbols(module) {
    result->name = target.name;
    result->architecture = target.architecture;
    number(plan::Space::Cache, ports.caches);
    number(plan::Space::Input, ports.inputs);
    number(plan::Space::Output, ports.outputs);
    addKernels(kernelsOf(module), target);
    for (auto weight : module.getOps<plan::WeightOp>())
      addWeight(weight);
    for (auto constant : module.getOps<plan::ConstantOp>()) {
      indices[{plan::Space::Constant, constant.getName()}] =
          static_cast<int32_t>(result->constants.size());
      append(result->constants).data = bytesOf(constant.getValue());
    }
    for (auto program : module.getOps<plan::ProgramOp>())
      addProgram(program);
  }

  std::unique_ptr<fb::TargetT> result = std::make_unique<fb::TargetT>();

private:
  template <typename T>
  static T &append(std::vector<std::unique_ptr<T>> &list) {
    return *list.emplace_back(std::make_unique<T>());
  }

  void number(plan::Space space, const auto &list) {
    for (auto [i, named] : llvm::enumerate(list))
      indices[{space, named->name}] = static_cast<int32_t>(i);
  }

  static void addTask(func::FuncOp task, fb::KernelT &kernel) {
    if (auto costs = task->getAttrOfType<ArrayAttr>(plan::kCostsAttr))
      for (auto cost : costs.getAsRange<DenseI64ArrayAttr>())
        kernel.costs.emplace_back(static_cast<fb::Measure>(cost[0]), static_cast<fb::Per>(cost[1]),
                                  cost[2], cost[3], cost[4], cost[5]);
    if (auto keys = task->getAttrOfType<ArrayAttr>(plan::kSchedulesAttr))
      for (StringRef key : keys.getAsValueRange<StringAttr>())
        kernel.schedules.push_back(key.str());
  }

  static void addChoices(DictionaryAttr schedules, fb::ProgramT &program) {
    for (NamedAttribute schedule : schedules)
      for (NamedAttribute named : cast<DictionaryAttr>(schedule.getValue())) {
        fb::ChoiceT &choice = append(program.choices);
        choice.schedule = schedule.getName().str();
        choice.name = named.getName().str();
        choice.value = cast<IntegerAttr>(named.getValue()).getInt();
      }
  }

  void addKernels(ArrayRef<func::FuncOp> functions, const Target &target) {
    for (const std::string &code : compileKernels(functions, target))
      append(result->modules).code.assign(code.begin(), code.end());
    for (func::FuncOp function : functions) {
      auto index = static_cast<int32_t>(result->kernels.size());
      kernels[function.getName()] = index;
      fb::KernelT &kernel = append(result->kernels);
      kernel.name = function.getName();
      kernel.module_ = target.gpu ? index : 0;
      kernel.threads = static_cast<int32_t>(tile::integerOf(function, tile::kThreadsAttr));
      kernel.scratch_bytes = static_cast<int32_t>(tile::integerOf(function, tile::kScratchAttr));
      if (auto members = function->getAttrOfType<ArrayAttr>(tile::kFusedAttr))
        for (StringRef member : members.getAsValueRange<StringAttr>())
          kernel.fused.push_back(member.str());
      for (func::FuncOp task : backend::tasksOf(function, symbols))
        addTask(task, kernel);
      if (function->hasAttr(tile::kFillAttr))
        result->fill_kernel = index;
    }
  }

  void addWeight(plan::WeightOp op) {
    indices[{plan::Space::Weight, op.getName()}] = static_cast<int32_t>(result->weights.size());
    fb::WeightT &weight = append(result->weights);
    auto sources = describeSources(cast<WeightOp>(op.getBody()->front()));
    weight.slices = static_cast<int32_t>(op.getSlices());
    weight.slice_bytes = op.getSliceBytesAttr().getInt();
    if (std::optional<StringRef> pack = op.getPack()) {
      weight.sources = std::move(sources);
      weight.pack_kernel = kernels.lookup(*pack);
      weight.pack_blocks = static_cast<int32_t>(op.getPackBlocks());
    } else {
      weight.sources.push_back(std::move(sources[op.getPlane()]));
    }
  }

  fb::Buffer describe(Value buffer, const fb::ProgramT &program) {
    // The plan numbers its spaces as the schema does.
    if (auto bind = buffer.getDefiningOp<plan::BindOp>())
      return {static_cast<fb::Space>(bind.getSpace()),
              indices.lookup({bind.getSpace(), bind.getName()}),
              static_cast<int32_t>(bind.getPlane()), 0, 0};
    auto allocation = buffer.getDefiningOp<plan::AllocOp>();
    int64_t offset = allocation.getOffsetAttr().getInt();
    if (allocation.getPerRow())
      return {fb::Space::Arena, 0, 0, program.arena_bytes, offset};
    return {fb::Space::Arena, 0, 0, offset, 0};
  }

  void addLaunch(plan::LaunchOp op, fb::ProgramT &program) {
    fb::LaunchT &launch = append(program.launches);
    launch.kernel = kernels.lookup(op.getCallee());
    for (Value buffer : op.getBuffers())
      launch.buffers.push_back(describe(buffer, program));
    for (auto term : op.getGrid().getAsRange<plan::GridAttr>())
      launch.grid.emplace_back(term.getBlocks(), term.getScale(), term.getTile(), term.getExtra());
    launch.reach = op.getReach() ? static_cast<int32_t>(op.getReachAttr().getInt()) : -1;
    launch.overlaps = op.getOverlaps();
    launch.weight_bytes = static_cast<int64_t>(op.getWeightBytes());
  }

  void addProgram(plan::ProgramOp op) {
    fb::ProgramT &program = append(result->programs);
    program.name = op.getName();
    program.max_rows = static_cast<int32_t>(op.getMaxRows());
    program.drafts = op->hasAttr(kDraftAttr);
    if (auto candidate = op->getAttrOfType<IntegerAttr>(plan::kCandidateAttr))
      program.candidate = static_cast<int32_t>(candidate.getInt());
    if (auto choices = op->getAttrOfType<DictionaryAttr>(plan::kChoicesAttr))
      addChoices(choices, program);
    for (auto allocation : op.getOps<plan::AllocOp>()) {
      int64_t end = allocation.getOffsetAttr().getInt() + allocation.getBytesAttr().getInt();
      if (allocation.getPerRow())
        program.arena_bytes_per_row = std::max(program.arena_bytes_per_row, end);
      else
        program.arena_bytes =
            std::max<int64_t>(program.arena_bytes, llvm::alignToPowerOf2(end, abi::kAlignment));
    }
    for (Operation &step : op.getOps()) {
      size_t first = program.launches.size();
      step.walk([&](plan::LaunchOp launch) { addLaunch(launch, program); });
      if (auto slab = dyn_cast<plan::SlabOp>(step))
        program.slabs.emplace_back(first, program.launches.size() - first, slab.getRatio(),
                                   slab.getMaxEntries(), slab.getEntryBytes());
    }
  }

  SymbolTable symbols;
  DenseMap<std::pair<plan::Space, StringRef>, int32_t> indices;
  DenseMap<StringRef, int32_t> kernels;
};

} // namespace

std::string emitCudaSource(ModuleOp planned, const Target &target) {
  if (!target.gpu)
    fail("the target '{}' has no CUDA source; give --target sm_90a", target.name);
  return cuda::emitSource(kernelsOf(planned));
}

std::unique_ptr<fb::TargetT> emitTarget(ModuleOp planned, const Target &target,
                                        const fb::ArtifactT &ports) {
  return Writer(planned, target, ports).result;
}

} // namespace tenon
