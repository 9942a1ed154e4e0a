// The commands of `tenon`, and their arguments. Main.cpp says what each argument means.
#pragma once

#include "runtime/server/Server.h"

#include <optional>
#include <string>
#include <vector>

namespace tenon::cli {

struct LoadArguments {
  std::string artifact;
  ModelOptions options;
};

struct PromptArguments {
  std::optional<std::string> text;
  std::string textFile;
  std::string tokensFile;
  bool chat = false;
  std::optional<std::string> system;

  bool isGiven() const { return text || !textFile.empty() || !tokensFile.empty(); }
};

struct StateArguments {
  std::string load, save;
};

struct RunArguments {
  LoadArguments load;
  PromptArguments prompt;
  int64_t maxTokens = 512;
  abi::Sampling sampling = kGreedy;
  DraftOptions drafts;
  StateArguments state;
  bool ignoreEos = false;
  bool json = false;
};
void run(const RunArguments &arguments);
/// The interactive form of `run`.
void converse(const RunArguments &arguments, const fb::ArtifactT &artifact, ModelOptions options);

struct ServeArguments {
  LoadArguments load{.options = {.limits = {.sequences = 32, .snapshots = 32}}};
  server::ServerOptions server;
  int64_t cacheTokens = 0;
};
void serve(const ServeArguments &arguments);

struct ScoreArguments {
  LoadArguments load;
  /// One for each sequence.
  std::vector<std::string> inputs;
  std::string output;
  std::vector<int64_t> steps;
  std::optional<int64_t> last;
  bool caches = false;
  StateArguments state;
  /// Whether to run the draft head at the end, from the last token.
  bool drafts = false;
};
/// The inputs are token files.
void score(const ScoreArguments &arguments);
/// The inputs are safetensors files with a tensor for each input port.
void eval(const ScoreArguments &arguments);

/// Each depth is timed with each batch, and those with each prefill.
struct WorkloadArguments {
  LoadArguments load;
  std::vector<int64_t> depths = {0};
  std::vector<int64_t> batches = {1};
  std::vector<int64_t> prefills = {512};
  int64_t decode = 128;
  int repetitions = 3;
  abi::Sampling sampling = kGreedy;
};

/// What a device can do at best. A 0 asks for the default.
struct Peaks {
  double gigabytes = 0;
  double teraflops = 0;
};

struct BenchArguments : WorkloadArguments {
  bool profile = false;
  std::string trace;
  Peaks peaks;
  bool json = false;
};
void bench(const BenchArguments &arguments);

struct TuneArguments : WorkloadArguments {
  std::string output;
  bool json = false;
};
void tune(const TuneArguments &arguments);

struct InspectArguments {
  std::string artifact;
  std::string target;
  Limits limits;
  bool json = false;
};
void inspect(const InspectArguments &arguments);

struct SynthArguments {
  std::string artifact;
  std::string output;
  std::string target;
  uint64_t seed = 0;
  bool headersOnly = false;
};
void synth(const SynthArguments &arguments);

struct TokenizeArguments {
  std::string artifact;
  PromptArguments prompt;
};
void tokenize(const TokenizeArguments &arguments);

} // namespace tenon::cli
