// What a config's `quantization_config` says. A checkpoint's own tensors decide how each weight is
// decoded, so this serves to refuse what cannot be, and to write checkpoints.
#pragma once

#include "compiler/import/Config.h"
#include "runtime/artifact/Tensors.h"

#include <map>

namespace tenon::models {

/// Fails, by its key, for a method or an option that Tenon does not implement.
void checkQuantization(const Config &config);

/// The `quantization_config` of each format that Tenon writes as safetensors, by name.
const std::map<std::string, std::string> &quantizationPresets();

/// The text of `config` with that preset, or if it is empty with no quantization.
std::string withQuantization(const Config &config, const std::string &preset);

/// The rows and columns of blocks that the config names.
std::vector<int64_t> declaredBlockSizes(const Config &config);

/// Whether quantizers usually take the matrix `module.weight`. They leave embeddings, heads,
/// routers, compressors and an indexer's small matrices.
bool isUsuallyQuantized(std::string_view module);

/// Tensors, by what follows the module's name in theirs.
using Suffixes = std::map<std::string, StoredType>;

/// What the config's quantizer writes for the matrix `module.weight`. Empty if it leaves it alone.
Suffixes quantizedTensors(const Config &config, const std::string &module, int64_t rows,
                          int64_t columns);

/// The values in a block of bitsandbytes' 4-bit codes, of their nested scales and of 8-bit codes.
constexpr int64_t kCodebookBlock = 64, kNestedBlock = 256, kByteCodebookBlock = 256;

} // namespace tenon::models
