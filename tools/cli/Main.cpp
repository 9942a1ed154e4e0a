// The arguments of `tenon`.
#include "tools/Program.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Compiler.h"
#include "tools/cli/Console.h"

#include <random>

namespace tenon::cli {
namespace {

CLI::Validator between(int64_t least, int64_t most) {
  return CLI::Range(least, most).description("");
}

CLI::Option *addList(CLI::App &command, const std::string &name, std::vector<int64_t> &values,
                     const std::string &help) {
  return command.add_option(name, values, help)->delimiter(',')->allow_extra_args(false);
}

void addArtifact(CLI::App &command, std::string &path) {
  command.add_option("artifact", path, "A .tenon file")->required();
}

void addLimits(CLI::App &command, Limits &limits) {
  command
      .add_option("-c,--context", limits.context,
                  "Tokens in a sequence (default: the model's own, or as many as fit)")
      ->check(between(1, INT64_MAX));
  command.add_option("--chunk", limits.chunk, "Rows in a step (default: 8192, or 512 on the CPU)")
      ->check(between(1, kLargestChunk));
  command
      .add_option("--slab-bytes", limits.slabBytes,
                  "Scratch for index scores (default: 256 MiB, or 16 MiB on the CPU)")
      ->check(between(1, INT64_MAX));
}

void addLoad(CLI::App &command, LoadArguments &load) {
  ModelOptions &options = load.options;
  addArtifact(command, load.artifact);
  CLI::Option *weights = command.add_option_function<std::string>(
      "--weights", [&](const std::string &path) { options.weights.path = path; },
      "The checkpoint (default: the one it was compiled from)");
  command
      .add_option("--random-weights", options.weights.randomSeed,
                  "Fill the weights on the device from this seed")
      ->excludes(weights);
  command.add_option("--target", options.target, "Which of the artifact's targets to run");
  command.add_option("-t,--threads", options.threads, "CPU threads (default: the usable cores)")
      ->check(between(1, 4096));
  addLimits(command, options.limits);
}

/// So that one set of options can be given to every command that takes an artifact.
void addIgnoredWeights(CLI::App &command) {
  CLI::Option *weights = command.add_option("--weights", "Ignored: no weights are read");
  command.add_option("--random-weights", "Ignored: no weights are read")
      ->check(CLI::NonNegativeNumber.description(""))
      ->excludes(weights);
}

void addPrompt(CLI::App &command, PromptArguments &prompt, bool takesTokens) {
  CLI::App *source = command.add_option_group("Prompt")->require_option(takesTokens ? 0 : 1, 1);
  source->add_option("-p,--prompt", prompt.text, "The prompt");
  source->add_option("-f,--prompt-file", prompt.textFile, "A UTF-8 file with the prompt");
  CLI::Option *chat = command.add_flag("--chat", prompt.chat, "Send the prompt as a chat message");
  command.add_option("--system", prompt.system, "The chat's system message")->needs(chat);
  if (takesTokens)
    source->add_option("--tokens", prompt.tokensFile, "A file of token ids")->excludes(chat);
}

void addSampling(CLI::App &command, abi::Sampling &sampling) {
  sampling.seed = std::random_device()();
  command.add_option("--temperature,--temp", sampling.temperature, "0, the default, is greedy")
      ->check(CLI::Range(0.0, 1e6).description(""));
  command.add_option("--top-k", sampling.topK, "Keep the likeliest K tokens (default: 0, all)")
      ->check(between(0, INT32_MAX));
  command.add_option("--top-p", sampling.topP, "Keep the likeliest P of the mass (default: 1)")
      ->check(CLI::Range(1e-9, 1.0).description(""));
  command.add_option("-s,--seed", sampling.seed, "For sampling (default: a random one)");
}

void addDrafts(CLI::App &command, DraftOptions &drafts) {
  static const std::map<std::string, DraftKind> kKinds = {
      {"none", DraftKind::None}, {"lookup", DraftKind::Lookup}, {"head", DraftKind::Head}};
  command
      .add_option_function<std::string>(
          "--draft", [&](const std::string &name) { drafts.kind = kKinds.at(name); },
          "Guess tokens ahead: from earlier text, or with the model's draft head")
      ->check(CLI::IsMember(kKinds));
  command.add_option("--draft-max", drafts.most, "The most tokens to guess for one step")
      ->check(between(1, INT32_MAX))
      ->capture_default_str();
}

void addState(CLI::App &command, StateArguments &state) {
  command.add_option("--load-state", state.load, "Go on from the sequence saved in this file");
  command.add_option("--save-state", state.save, "Save the sequence to this file at the end");
}

/// Adds a command that calls `action` with its arguments, which the caller binds to options.
template <typename Arguments>
std::pair<CLI::App &, Arguments &> addCommand(CLI::App &app, const char *name, const char *help,
                                              void (*action)(const Arguments &)) {
  auto arguments = std::make_shared<Arguments>();
  CLI::App *command = app.add_subcommand(name, help);
  command->callback([arguments, action] { action(*arguments); });
  return {*command, *arguments};
}

void checkAndRun(const RunArguments &arguments) {
  if (!arguments.prompt.isGiven() && arguments.state.load.empty()) {
    if (!arguments.prompt.chat)
      throw CLI::RequiredError("--prompt, --prompt-file, --tokens, --load-state or --chat");
    if (arguments.json || !arguments.state.save.empty())
      throw CLI::ValidationError("--json and --save-state need a prompt");
  }
  run(arguments);
}

void addRun(CLI::App &app) {
  auto [command, arguments] = addCommand(app, "run", "Generate text", checkAndRun);
  addLoad(command, arguments.load);
  command.get_option("artifact")->description("A .tenon file, or a model to compile first");
  addPrompt(command, arguments.prompt, true);
  command.add_option("-n,--n-predict", arguments.maxTokens, "Tokens to generate; -1 for no limit")
      ->check(between(-1, INT64_MAX))
      ->capture_default_str();
  addSampling(command, arguments.sampling);
  command.add_flag("--ignore-eos", arguments.ignoreEos, "Go on past an end token");
  command.add_flag("--json", arguments.json, "Print one JSON object in place of streaming");
  addDrafts(command, arguments.drafts);
  addState(command, arguments.state);
  command.get_option("--system")->excludes("--load-state");
}

void addServe(CLI::App &app) {
  auto [command, arguments] = addCommand(app, "serve", "Serve OpenAI's API over HTTP", serve);
  server::ServerOptions &server = arguments.server;
  Limits &limits = arguments.load.options.limits;
  addLoad(command, arguments.load);
  command.get_option("artifact")->description("A .tenon file, or a model to compile first");
  command.add_option("--host", server.host, "The IP address to listen on")->capture_default_str();
  command.add_option("--port", server.port, "0 takes any free one")->capture_default_str();
  CLI::Option *key =
      command
          .add_option("--api-key", server.apiKey, "What clients must send as their bearer token")
          ->envname("TENON_API_KEY");
  command.add_flag("--no-api-key", server.isOpen, "Answer anyone who can reach the address")
      ->excludes(key);
  command.add_option("-a,--alias", server.name,
                     "The model's name in requests (default: its file's)");
  command.add_option("--parallel", limits.sequences, "Requests that run at once")
      ->check(between(1, 1024))
      ->capture_default_str();
  command.add_option("--queue", server.queue, "Requests that may wait beside those")
      ->check(between(0, 4096))
      ->capture_default_str();
  command
      .add_option("--cache-tokens", arguments.cacheTokens,
                  "Tokens that the caches hold for all requests (default: as many as fit)")
      ->check(between(1, INT64_MAX));
  command
      .add_option("--snapshots", limits.snapshots, "Prefixes to keep in memory; 0 turns reuse off")
      ->check(between(0, kMostSequences))
      ->capture_default_str();
  CLI::Option *folder = command.add_option_function<std::string>(
      "--state-folder", [&server](const std::string &path) { server.stateFolder = path; },
      "Also keep prefixes in this folder");
  command
      .add_option("--state-folder-bytes", server.stateFolderBytes,
                  "The most that they take there (default: 16GiB)")
      ->transform(CLI::AsSizeValue(true).description(""))
      ->needs(folder);
  command
      .add_option("--max-body-bytes", server.mostBodyBytes, "The largest request (default: 16MiB)")
      ->transform(CLI::AsSizeValue(true).description(""));
  addDrafts(command, server.drafts);
}

void addScoring(std::pair<CLI::App &, ScoreArguments &> added, const char *inputsName,
                const char *inputsHelp) {
  auto [command, arguments] = added;
  addLoad(command, arguments.load);
  command.add_option(inputsName, arguments.inputs, inputsHelp)->required()->allow_extra_args(false);
  command.add_option("-o,--output", arguments.output, "The safetensors file to write")->required();
  addList(command, "--steps", arguments.steps, "Rows to feed at a time; the last size repeats")
      ->check(between(1, INT64_MAX));
  command.add_option("--last", arguments.last, "Only the outputs of the last N rows are wanted")
      ->check(between(0, INT64_MAX));
  command.add_flag("--caches", arguments.caches, "Also write the bytes of every cache");
}

void addScore(CLI::App &app) {
  auto added = addCommand(app, "score", "Write the logits of known tokens", score);
  addScoring(added, "--tokens", "A file of token ids; repeat it to make one batch");
  addState(added.first, added.second.state);
  added.first.add_flag("--draft", added.second.drafts,
                       "Also write what the draft head proposes after the last token");
}

void addWorkloads(CLI::App &command, WorkloadArguments &arguments) {
  addLoad(command, arguments.load);
  addList(command, "-d,--depth", arguments.depths, "Tokens already in each sequence")
      ->check(between(0, kLongestContext))
      ->capture_default_str();
  addList(command, "-p,--prefill", arguments.prefills, "Tokens to prefill in each sequence")
      ->check(between(0, kLongestContext))
      ->capture_default_str();
  command.add_option("-n,--decode", arguments.decode, "Steps to decode")
      ->check(between(0, kLongestContext))
      ->capture_default_str();
  addList(command, "-b,--batch", arguments.batches, "Sequences")
      ->check(between(1, kMostSequences))
      ->capture_default_str();
  command.add_option("-r,--repetitions", arguments.repetitions, "Runs to take the median of")
      ->check(between(1, 1000))
      ->capture_default_str();
  addSampling(command, arguments.sampling);
}

void addBench(CLI::App &app) {
  auto [command, arguments] = addCommand(app, "bench", "Time prefill and decode", bench);
  addWorkloads(command, arguments);
  command.add_flag("--profile", arguments.profile, "Also time each kernel");
  command.add_option("--trace", arguments.trace, "Write every launch to this file, for Perfetto");
  command
      .add_option("--peak-bandwidth", arguments.peaks.gigabytes,
                  "GB/s for rooflines (default on a GPU: an H100's)")
      ->check(CLI::Range(1.0, 1e9).description(""));
  command
      .add_option("--peak-flops", arguments.peaks.teraflops,
                  "TFLOP/s for rooflines (default on a GPU: an H100's in bfloat16)")
      ->check(CLI::Range(1.0, 1e9).description(""));
  command.add_flag("--json", arguments.json, "Print a JSON list");
}

void addTune(CLI::App &app) {
  auto [command, arguments] =
      addCommand(app, "tune", "Time an artifact's candidate schedules and keep the fastest", tune);
  arguments.decode = 8;
  addWorkloads(command, arguments);
  command.add_option("-o,--output", arguments.output, "The file to write, for `compile --tuning`")
      ->required();
  command.add_flag("--json", arguments.json, "Print a JSON list");
}

void addInspect(CLI::App &app) {
  auto [command, arguments] =
      addCommand(app, "inspect", "Show an artifact's weights, caches, kernels and memory", inspect);
  addArtifact(command, arguments.artifact);
  command.add_option("--target", arguments.target, "Which target to show (default: the first)");
  addIgnoredWeights(command);
  addLimits(command, arguments.limits);
  command.add_option("-b,--batch", arguments.limits.sequences, "Sequences to plan memory for")
      ->check(between(1, kMostSequences));
  command.add_flag("--json", arguments.json, "Print one JSON object");
}

void addSynth(CLI::App &app) {
  auto [command, arguments] =
      addCommand(app, "synth", "Write a checkpoint with seeded random weights", synth);
  command.add_option("model", arguments.artifact, "A config.json, a .mlir or a .tenon file")
      ->required();
  command.add_option("-o,--output", arguments.output, "The folder to write")->required();
  command.add_option("-s,--seed", arguments.seed, "The seed")->capture_default_str();
  command.add_option("--target", arguments.target, "Whose weights to write (default: the first)");
  command.add_flag("--headers-only", arguments.headersOnly, "Write just enough to compile from");
}

void addTokenize(CLI::App &app) {
  auto [command, arguments] = addCommand(app, "tokenize", "Print a prompt's token ids", tokenize);
  addArtifact(command, arguments.artifact);
  addPrompt(command, arguments.prompt, false);
  addIgnoredWeights(command);
  command.add_option("-c,--context", "Ignored: a prompt of any length is encoded")
      ->check(between(1, INT64_MAX));
}

/// The compiler parses its own arguments, so this is decided before parsing.
bool isForCompiler(const std::vector<std::string> &words) {
  if (words.empty() || words[0] != "synth")
    return !words.empty() && (words[0] == "compile" || words[0] == "quantize");
  for (size_t i = 1; i < words.size(); ++i) {
    bool isOutput = words[i - 1] == "-o" || words[i - 1] == "--output" || words[i].starts_with('-');
    if (!isOutput && (words[i].ends_with(".json") || words[i].ends_with(".mlir")))
      return true;
  }
  return false;
}

int dispatch(int argc, char **argv) {
  if (std::vector<std::string> words(argv + 1, argv + argc); isForCompiler(words))
    becomeCompiler(std::move(words));

  CLI::App app("Tenon compiles language models ahead of time, and runs them.", "tenon");
  app.require_subcommand(0, 1);
  app.add_subcommand("compile", "Compile a checkpoint, a Hub name or a .mlir file to an artifact");
  app.add_subcommand("quantize", "Write a checkpoint with quantized matrices");
  addRun(app);
  addServe(app);
  addScore(app);
  addScoring(addCommand(app, "eval", "Run any model on input tensors", eval), "--inputs",
             "A safetensors file with a tensor for each input; repeat it to make one batch");
  addBench(app);
  addTune(app);
  addInspect(app);
  addSynth(app);
  addTokenize(app);
  if (std::optional<int> status = parseAndRun(app, argc, argv))
    return *status;
  if (!app.get_subcommands().empty())
    return 0;
  report(app.help());
  return kWrongUsage;
}

} // namespace
} // namespace tenon::cli

int main(int argc, char **argv) {
  using namespace tenon::cli;
  return tenon::runProgram<CompilerFailed>(dispatch, argc, argv);
}
