#pragma once

#include <filesystem>
#include <string_view>

namespace tenon {

/// Whether `text` has the form of a Hugging Face model name, `org/name`. Check first that it is not
/// a path that exists.
bool isHubName(std::string_view text);

/// The folder in the Hugging Face cache that holds the model's config, tokenizer and safetensors.
/// Downloads what is missing, with progress on stderr.
std::filesystem::path fetchHubModel(std::string_view name);

} // namespace tenon
