#pragma once

#include "runtime/Sizes.h"
#include "runtime/artifact/Tensors.h"

#include <filesystem>
#include <map>

namespace tenon {

struct SynthOptions {
  uint64_t seed = 0;
  /// Leave out the tensors' data: enough to compile from.
  bool headersOnly = false;
  /// A shard holds no more, unless it holds a single tensor.
  int64_t shardBytes = 4096 * kMebibyte;
  /// Text to write beside the weights, by file name: config.json, tokenizer.json, ...
  std::map<std::string, std::string> files;
};

/// Writes a checkpoint with seeded values for every source, making the folder if needed. Only
/// `sources` and `slices` of each weight are read. No file appears until all are complete.
void writeSeededCheckpoint(const std::filesystem::path &folder, const WeightList &weights,
                           const SynthOptions &options);

} // namespace tenon
