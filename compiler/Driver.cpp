#include "compiler/Driver.h"

#include "compiler/Compilation.h"
#include "compiler/DriverInterface.h"
#include "compiler/backend/Backend.h"
#include "compiler/backend/tiling/Tuning.h"
#include "compiler/import/Formats.h"
#include "compiler/import/GgufModel.h"
#include "compiler/import/Quantization.h"
#include "compiler/import/Sources.h"
#include "compiler/passes/Passes.h"
#include "runtime/Files.h"
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/artifact/TuningFile.h"
#include "runtime/checkpoint/Synth.h"
#include "runtime/device/Machine.h"
#include "runtime/text/SyntheticTokenizer.h"

#include <mlir/Pass/PassManager.h>

#include <print>

using namespace mlir;

namespace tenon::driver {
namespace {

void run(ModuleOp module, function_ref<void(OpPassManager &)> addPasses) {
  auto passes = PassManager::on<ModuleOp>(module.getContext());
  addPasses(passes);
  if (failed(passes.run(module)))
    throw Diagnosed();
}

std::vector<Target> parseTargets(const CompileOptions &options) {
  std::vector<Target> targets;
  for (const std::string &name :
       options.targets.empty() ? std::vector{defaultTarget()} : options.targets) {
    llvm::Expected<Target> target = Target::parse(name);
    if (!target)
      throw Error(llvm::toString(target.takeError()));
    if (llvm::is_contained(llvm::map_range(targets, [](const Target &t) { return t.name; }),
                           target->name))
      fail("the target '{}' is given twice", target->name);
    targets.push_back(*target);
  }
  if (options.emit != Emit::Artifact && targets.size() > 1)
    fail("--emit shows one target at a time");
  return targets;
}

Stage lastStage(Emit emit) {
  if (emit == Emit::Fused)
    return Stage::Fused;
  return emit == Emit::Tiled ? Stage::Tiled : Stage::Plan;
}

Tuning readTuningFor(const std::string &path, ArrayRef<Target> targets) {
  Tuning tuning = readTuning(path);
  auto names = llvm::map_to_vector(
      targets, [](const Target &target) { return tuningTarget(target.name, target.architecture); });
  if (!llvm::is_contained(names, tuning.target))
    fail("'{}' was tuned for {}, but this compiles for {}. Run `tenon tune` for that target, or "
         "leave out --tuning.",
         path, tuning.target, llvm::join(names, ", "));
  return tuning;
}

DictionaryAttr describeTuning(const Tuning &tuning, MLIRContext *context) {
  Builder builder(context);
  NamedAttrList schedules;
  for (const auto &[key, choices] : tuning.schedules) {
    NamedAttrList values;
    for (const auto &[name, value] : choices)
      values.set(name, builder.getI64IntegerAttr(value));
    schedules.set(key, values.getDictionary(context));
  }
  return schedules.getDictionary(context);
}

bool isTuned(const fb::ArtifactT &artifact) {
  return llvm::any_of(artifact.targets, [](const auto &target) {
    return llvm::any_of(target->programs, [](const auto &program) {
      return program->candidate == 0 && !program->choices.empty();
    });
  });
}

/// Takes a copy of the decomposed model as far as `options` ask.
OwningOpRef<ModuleOp> lowerFor(ModuleOp decomposed, const Target &target,
                               const CompileOptions &options, const Tuning &tuning) {
  Emit emit = options.emit;
  OwningOpRef<ModuleOp> module = decomposed.clone();
  if (options.candidates)
    (*module)->setAttr(backend::kCandidatesAttr, UnitAttr::get(module->getContext()));
  if (tuning.target == tuningTarget(target.name, target.architecture))
    (*module)->setAttr(backend::kTuningAttr, describeTuning(tuning, module->getContext()));
  run(*module, [&](OpPassManager &passes) {
    passes.addPass(createSpecializeStepsPass({llvm::to_vector(target.stepRows())}));
    passes.addPass(createRowDemandPass());
    if (emit > Emit::Core)
      buildBackend(passes, target, lastStage(emit));
  });
  return module;
}

void write(const CompileOptions &options, std::string_view text) {
  if (!options.output.empty() && options.output != "-")
    writeFileAtomically(options.output, text);
  else if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
           std::fflush(stdout) != 0)
    fail("cannot write to standard output: {}", std::strerror(errno));
}

void write(const CompileOptions &options, ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().assumeVerified().enableDebugInfo(options.locations));
  write(options, text);
}

/// Gives the format to each cache that attention reads and that has none.
void quantizeCaches(ModuleOp module, StringRef name) {
  FormatOp format = models::declare(module, models::namedFormat(module.getContext(), name));
  SymbolTable symbols(module);
  module.walk([&](AttentionOp attention) {
    for (Value view : llvm::concat<Value>(attention.getKeys(), attention.getValues())) {
      auto cache = symbols.lookup<CacheOp>(cast<ViewType>(view.getType()).getCache().getAttr());
      if (int64_t width = cache.getRow().getShape().back(); width % format.getBlockSize() != 0)
        fail(
            "--cache-format needs heads whose width is a multiple of {}, but those of '{}' have {}",
            format.getBlockSize(), cache.getSymName().str(), width);
      if (!cache.getFormat())
        cache.setFormat(name);
    }
  });
}

} // namespace

Compilation::Compilation() : diagnostics(sources, &context) {
  load(registerModelDialects);
  context.printOpOnDiagnostic(false);
}

Compilation::Compilation(const InputOptions &input) : Compilation() {
  module = loadModel(input, context, sources, artifact);
  finishLoading();
}

Compilation::Compilation(function_ref<void(ModuleOp)> build) : Compilation() {
  module = ModuleOp::create(UnknownLoc::get(&context));
  build(*module);
  finishLoading();
}

void Compilation::load(void (*registerDialects)(DialectRegistry &)) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
}

void Compilation::finishLoading() {
  if (!module || failed(findModel(*module)))
    throw Diagnosed();
  // Loaded only now, so that a model cannot be written in them.
  load(registerBackendDialects);
}

void Compilation::lower(const CompileOptions &options) {
  std::vector<Target> targets = parseTargets(options);
  Tuning tuning = options.tuning.empty() ? Tuning() : readTuningFor(options.tuning, targets);
  if (options.fp8Caches)
    quantizeCaches(*module, models::kFp8Rows);
  run(*module, [&](OpPassManager &passes) {
    passes.addPass(createOwnershipPass());
    if (options.emit != Emit::Model)
      passes.addPass(createInlineLayersPass());
    if (options.exact)
      passes.addPass(createExactNumericsPass());
  });
  if (options.emit == Emit::Model)
    return write(options, *module);

  artifact.compiler_version = TENON_VERSION;
  artifact.numerics = options.exact ? "exact" : "native";
  describeInterface(model(), artifact);
  // Decomposition depends on neither the target nor the step, so it is done once for all.
  run(*module, [](OpPassManager &passes) {
    passes.addPass(createDecomposePass());
    passes.addPass(createCheckCorePass());
  });
  for (const Target &target : targets) {
    OwningOpRef<ModuleOp> lowered = lowerFor(*module, target, options, tuning);
    if (options.emit == Emit::Cuda)
      return write(options, emitCudaSource(*lowered, target));
    if (options.emit != Emit::Artifact)
      return write(options, *lowered);
    artifact.targets.push_back(emitTarget(*lowered, target, artifact));
  }
  if (!tuning.schedules.empty() && !isTuned(artifact))
    std::println(stderr, "warning: no choice in '{}' applies to this model", options.tuning);
}

void compile(const CompileOptions &options) {
  // A wrong target is reported before a model is fetched.
  parseTargets(options);
  Compilation compilation(InputOptions{options.model, options.weights, options.revision,
                                       options.taps, options.draftHead});
  compilation.lower(options);
  if (options.emit != Emit::Artifact)
    return;
  const fb::ArtifactT &artifact = compilation.artifact;
  writeArtifact(options.output, artifact);
  if (!artifact.revision.empty())
    std::println(stderr, "Compiled {} as revision {}.", artifact.model, artifact.revision);
}

void synthesize(const SynthesizeOptions &options) {
  Compilation compilation(InputOptions{.model = options.model,
                                       .draftHead = options.draftHead,
                                       .configOnly = true,
                                       .format = options.format});
  fb::ArtifactT &artifact = compilation.artifact;
  describeInterface(compilation.model(), artifact);
  if (artifact.tokenizer.empty() && artifact.vocabulary > 0)
    artifact.tokenizer = synthesizeTokenizer(artifact.vocabulary);
  WriterOptions writer = optionsFor(artifact);
  writer.headersOnly = options.headersOnly;
  writeSeededCheckpoint(options.output, listWeights(*compilation.module), options.seed, writer);
}

std::vector<std::string> seededFormats() {
  std::vector<std::string> names = models::ggufMixes();
  llvm::append_range(names, llvm::make_first_range(models::quantizationPresets()));
  return names;
}

} // namespace tenon::driver
