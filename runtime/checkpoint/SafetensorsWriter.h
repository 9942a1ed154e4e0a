// Writing safetensors files.
#pragma once

#include "runtime/Files.h"
#include "runtime/artifact/Tensors.h"

#include <functional>
#include <map>

namespace tenon {

struct OutputTensor {
  std::string name;
  StoredType type;
  int64_t bytes;
  /// Appends exactly `bytes` bytes.
  std::function<void(OutputFile &)> writeData;
};

/// A tensor whose bytes are in memory. They must outlive it.
OutputTensor borrowTensor(std::string name, StoredType type, std::string_view data);

/// Writes the tensors in order. The caller commits the file.
void writeSafetensors(OutputFile &file, std::span<const OutputTensor> tensors,
                      bool headerOnly = false,
                      const std::map<std::string, std::string> &metadata = {});

/// The text of a shard index, given the shard that holds each tensor.
std::string shardIndexText(const std::map<std::string, std::string> &shardOf, int64_t totalBytes);

} // namespace tenon
