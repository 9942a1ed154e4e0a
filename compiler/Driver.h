// The compiler's commands. They throw `Error`, or `Diagnosed` if they have printed the cause.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

namespace tenon::driver {

class Diagnosed : public std::exception {};

/// The stages of a model, in order.
enum class Emit : uint8_t { Model, Core, Fused, Tiled, Plan, Cuda, Artifact };

struct CompileOptions {
  /// A checkpoint folder, a GGUF file, a Hub name or a .mlir file.
  std::string model;
  /// Empty or `-` prints a stage on standard output.
  std::string output;
  /// The checkpoint, if it is not the model's own folder.
  std::string weights;
  /// Empty for this machine's.
  std::vector<std::string> targets;
  std::string revision;
  bool exact = false;
  bool taps = false;
  bool fp8Caches = false;
  bool draftHead = false;
  /// A file that `tenon tune` wrote.
  std::string tuning;
  /// Whether to add the programs that `tenon tune` times.
  bool candidates = false;
  Emit emit = Emit::Artifact;
  /// Whether printed IR shows where each op came from.
  bool locations = false;
};

void compile(const CompileOptions &options);

struct SynthesizeOptions {
  /// A config.json or a .mlir file.
  std::string model;
  std::string output;
  uint64_t seed = 0;
  bool headersOnly = false;
  bool draftHead = false;
  /// One of `seededFormats`, or empty for what the config says.
  std::string format;
};

/// Writes a checkpoint of seeded values.
void synthesize(const SynthesizeOptions &options);
std::vector<std::string> seededFormats();

struct QuantizeOptions {
  /// A checkpoint folder or a Hub name.
  std::string model;
  std::string output;
  /// `fp8`, `nf4` or `codebook8`.
  std::string format;
};

/// Writes a copy of a checkpoint with its matrices in a format.
void quantize(const QuantizeOptions &options);

} // namespace tenon::driver
