#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tenon {

/// The text of a byte-level tokenizer.json with exactly `size` tokens, of which `compressed` are
/// distinct to `compressVocabulary`. It has as many of the chat formats' markers as fit, DeepSeek's
/// first, with BOS as id 0 and EOS as id 1. Fails if no such tokenizer exists.
std::string synthesizeTokenizer(int32_t size, std::optional<int32_t> compressed = std::nullopt);

} // namespace tenon
