// A GGUF file's metadata, as the files of a Hub folder would have it.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"

namespace tenon::models {

/// The text of a config.json. A key that Tenon does not know is refused. `file` is for errors.
std::string configOfGguf(const Checkpoint &checkpoint, const std::string &file);

/// The text of a tokenizer.json, or nothing if the file has no tokenizer. Fails for one of a kind
/// that Tenon does not know.
std::string tokenizerOfGguf(const nlohmann::json &metadata);

/// The tokens that end a reply.
std::vector<int32_t> endTokensOfGguf(const nlohmann::json &metadata);

/// JSON text in which bytes that are not UTF-8 are replaced.
std::string dumpAnyText(const nlohmann::json &value);

/// The types and mixes of types that a seeded file can have.
const std::vector<std::string> &ggufMixes();

} // namespace tenon::models
