#pragma once

#include "runtime/Sizes.h"
#include "runtime/checkpoint/SafetensorsWriter.h"

namespace tenon {

struct WriterOptions {
  /// Leave out the tensors' data: enough to compile from.
  bool headersOnly = false;
  /// One GGUF file, in place of safetensors.
  bool gguf = false;
  /// A shard holds no more, unless it holds a single tensor.
  int64_t shardBytes = 4096 * kMebibyte;
  /// Whether shards may be written at the same time.
  bool concurrent = false;
  std::map<std::string, std::string> metadata;
  /// Text to write beside the weights, by file name: config.json, tokenizer.json, ...
  std::map<std::string, std::string> files;
};

/// Writes the tensors in order, making the folder if needed. No file appears until all are
/// complete.
void writeCheckpoint(const std::filesystem::path &folder, std::vector<OutputTensor> tensors,
                     const WriterOptions &options);

} // namespace tenon
