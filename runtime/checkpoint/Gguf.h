// The header of a GGUF file.
#pragma once

#include "runtime/checkpoint/SafetensorsWriter.h"

#include <nlohmann/json.hpp>

namespace tenon {

constexpr std::string_view kGgufMagic = "GGUF";
/// Metadata with the text of a config.json and of a tokenizer.json, in place of the usual keys.
constexpr const char *kGgufConfigKey = "tenon.config";
constexpr const char *kGgufTokenizerKey = "tokenizer.huggingface.json";
constexpr const char *kGgufChatTemplateKey = "tokenizer.chat_template";

struct GgufHeader {
  /// `file` is for errors.
  GgufHeader(std::string_view bytes, const std::string &file);

  struct Tensor {
    std::string name;
    /// The shape has the innermost extent last.
    StoredType type;
    int64_t offset;
  };

  nlohmann::json metadata = nlohmann::json::object();
  std::vector<Tensor> tensors;
  /// Where the offsets count from. A file of headers may end before it.
  size_t dataStart;
};

/// As `writeSafetensors`.
void writeGguf(OutputFile &file, std::span<const OutputTensor> tensors, bool headerOnly,
               const std::map<std::string, std::string> &metadata);

} // namespace tenon
