// The commands of `tenon` that need MLIR. `tenon` hands them over with their arguments.
#include "compiler/Driver.h"
#include "runtime/Error.h"

#include <CLI/CLI.hpp>

#include <csignal>

namespace {

using namespace tenon::driver;

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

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
  command.add_option("model", options.model, "A checkpoint folder, a Hub name or a .mlir file")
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
  command.add_option("--weights", options.weights, "The checkpoint of a .mlir model");
  command.add_option("--revision", options.revision, "For a model whose revisions share a config");
  command.add_flag("--taps", options.taps, "Also output values from inside each layer");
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
  command.callback([&options] { synthesize(options); });
}

int dispatch(int argc, char **argv) {
  CLI::App app("Tenon's compiler.", "tenon");
  app.set_version_flag("--version", "tenon " TENON_VERSION);
  app.require_subcommand(1);
  app.failure_message([](const CLI::App *, const CLI::Error &error) {
    return fmt::format("error: {}\nRun with --help for more information.\n", error.what());
  });
  CompileOptions compileOptions;
  SynthesizeOptions synthesizeOptions;
  addCompile(app, compileOptions);
  addSynth(app, synthesizeOptions);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  return 0;
}

} // namespace

int main(int argc, char **argv) {
  // A closed pipe or a limit on file sizes is then an error like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return dispatch(argc, argv);
  } catch (const Diagnosed &) {
    return kFailure;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", tenon::messageOf(error));
    return kFailure;
  }
}
