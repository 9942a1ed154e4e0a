// The commands of `tenon` that need MLIR. `tenon` hands them over with their arguments.
#include "compiler/Driver.h"
#include "tools/Program.h"

#include <llvm/Support/ErrorHandling.h>

#include <mutex>

namespace {

using namespace tenon::driver;

/// LLVM cannot be unwound, and other threads may be at work, so this runs no destructors.
[[noreturn]] void exitWithError(const char *message) {
  // Never unlocked: of several threads that fail at once, only the first reports.
  static std::mutex first;
  first.lock();
  tenon::printError(message);
  std::_Exit(tenon::kFailure);
}

/// LLVM's own handlers abort.
void installErrorHandlers() {
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { exitWithError(tenon::messageOf(std::bad_alloc())); });
  llvm::install_out_of_memory_new_handler();
  // MLIR uses what `malloc` gives without checking it, so running out of memory can be a crash.
  for (int crash : {SIGSEGV, SIGABRT})
    std::signal(crash, [](int) {
      exitWithError(errno == ENOMEM ? tenon::messageOf(std::bad_alloc())
                                    : "the compiler crashed, which is a fault in Tenon");
    });
  llvm::install_fatal_error_handler(
      [](void *, const char *reason, bool) { exitWithError(reason); });
}

template <typename Value>
void addChoice(CLI::App &command, const char *name, Value &value,
               const std::vector<std::pair<std::string, Value>> &choices, const char *help) {
  auto choose = [&value, choices](const std::string &chosen) {
    value = std::ranges::find(choices, chosen, &std::pair<std::string, Value>::first)->second;
  };
  command.add_option_function<std::string>(name, choose, help)->check(CLI::IsMember(choices));
}

void addCompile(CLI::App &app, CompileOptions &options) {
  CLI::App &command = *app.add_subcommand("compile", "Compile a model to an artifact");
  command
      .add_option("model", options.model,
                  "A checkpoint folder, a .gguf file, a Hub name or a .mlir file")
      ->required();
  command.add_option("-o,--output", options.output,
                     "The file to write (with --emit, default: standard output)");
  command
      .add_option("--target", options.targets,
                  "cpu, sm_90a, ... (default: this machine's GPU, else cpu)")
      ->delimiter(',')
      ->allow_extra_args(false);
  addChoice(command, "--numerics", options.exact, {{"native", false}, {"exact", true}},
            "Keep the model's roundings (the default), or compute in float32");
  addChoice(command, "--cache-format", options.fp8Caches, {{"native", false}, {"fp8", true}},
            "Keep attention's caches as the model does (the default), or in FP8");
  command.add_option("--weights", options.weights, "The checkpoint of a .mlir model");
  command.add_option("--revision", options.revision, "For a model whose revisions share a config");
  command.add_flag("--draft-head", options.draftHead,
                   "Add the model's draft head, for --draft head");
  command.add_flag("--taps", options.taps, "Also output values from inside each layer");
  command.add_flag("--candidates", options.candidates,
                   "Add other schedules for `tenon tune` to time");
  command.add_option("--tuning", options.tuning, "Use the schedules that `tenon tune` chose");
  addChoice(command, "--emit", options.emit,
            {{"model", Emit::Model},
             {"core", Emit::Core},
             {"fused", Emit::Fused},
             {"tiled", Emit::Tiled},
             {"plan", Emit::Plan},
             {"cuda", Emit::Cuda}},
            "Write this stage's IR or source in place of an artifact");
  command.add_flag("--mlir-print-debuginfo", options.locations,
                   "Show where each emitted op came from");
  command.callback([&options] {
    if (options.emit == Emit::Artifact && options.output.empty())
      throw CLI::RequiredError("--output");
    compile(options);
  });
}

void addSynth(CLI::App &app, SynthesizeOptions &options) {
  CLI::App &command = *app.add_subcommand("synth", "Write a checkpoint with seeded random weights");
  command.add_option("model", options.model, "A config.json or a .mlir file")->required();
  command.add_option("-o,--output", options.output, "The folder to write")->required();
  command.add_option("-s,--seed", options.seed, "The seed")->capture_default_str();
  command.add_flag("--headers-only", options.headersOnly, "Write just enough to compile from");
  command.add_flag("--draft-head", options.draftHead, "Write the draft head's weights too");
  command.add_option("--format", options.format, "Quantized, in place of what the config says")
      ->transform(CLI::IsMember(seededFormats(), CLI::ignore_case));
  command.callback([&options] { synthesize(options); });
}

void addQuantize(CLI::App &app, QuantizeOptions &options) {
  CLI::App &command = *app.add_subcommand("quantize", "Write a checkpoint with quantized matrices");
  command.add_option("model", options.model, "A checkpoint folder or a Hub name")->required();
  command.add_option("-o,--output", options.output, "The folder to write")->required();
  command.add_option("--format", options.format, "The format of the matrices")
      ->required()
      ->transform(CLI::IsMember({"fp8", "nf4", "codebook8"}, CLI::ignore_case));
  command.callback([&options] { quantize(options); });
}

int dispatch(int argc, char **argv) {
  CLI::App app("Tenon's compiler.", "tenon");
  app.require_subcommand(1);
  CompileOptions compileOptions;
  SynthesizeOptions synthesizeOptions;
  QuantizeOptions quantizeOptions;
  addQuantize(app, quantizeOptions);
  addCompile(app, compileOptions);
  addSynth(app, synthesizeOptions);
  return tenon::parseAndRun(app, argc, argv).value_or(0);
}

} // namespace

int main(int argc, char **argv) {
  installErrorHandlers();
  return tenon::runProgram<Diagnosed>(dispatch, argc, argv);
}
