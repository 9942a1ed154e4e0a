#include "runtime/checkpoint/SafetensorsWriter.h"

#include "runtime/Sizes.h"
#include "runtime/artifact/Abi.h"

#include <nlohmann/json.hpp>

using nlohmann::json;

namespace tenon {

OutputTensor borrowTensor(std::string name, StoredType type, std::string_view data) {
  return {std::move(name), std::move(type), std::ssize(data),
          [data](OutputFile &file) { file.write(data); }};
}

void writeSafetensors(OutputFile &file, std::span<const OutputTensor> tensors, bool headerOnly,
                      const std::map<std::string, std::string> &metadata) {
  json header = {{"__metadata__", metadata}};
  // Transformers refuses a checkpoint without this mark.
  header["__metadata__"]["format"] = "pt";
  int64_t offset = 0;
  for (const OutputTensor &tensor : tensors) {
    header[tensor.name] = {{"dtype", tensor.type.dtype},
                           {"shape", tensor.type.shape},
                           {"data_offsets", {offset, offset + tensor.bytes}}};
    offset += tensor.bytes;
  }
  std::string text = header.dump();
  // Aligned data can be used straight from a mapping.
  constexpr int64_t kPrefixBytes = sizeof(int64_t);
  int64_t length = roundUp(kPrefixBytes + std::ssize(text), abi::kAlignment) - kPrefixBytes;
  text.resize(length, ' ');
  file.write({reinterpret_cast<const char *>(&length), kPrefixBytes});
  file.write(text);
  if (!headerOnly)
    for (const OutputTensor &tensor : tensors)
      tensor.writeData(file);
}

std::string shardIndexText(const std::map<std::string, std::string> &shardOf, int64_t totalBytes) {
  return json{{"metadata", {{"total_size", totalBytes}}}, {"weight_map", shardOf}}.dump(2) + "\n";
}

} // namespace tenon
