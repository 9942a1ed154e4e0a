// What the model needs from the files beside its config.
#pragma once

#include "compiler/import/Import.h"
#include "compiler/models/deepseek/Settings.h"

namespace tenon::models::deepseek {

struct Release {
  /// Whether attention's result goes through FP8 before `wo_a`.
  bool quantizesAttentionOutput;
};

/// The revisions share a config and a list of tensors. So this goes by the user's word, else by
/// the digests of the first shards, else takes the later one. It records the outcome.
Release identifyRelease(Import &source);

/// Engram's id for each token, from the tokenizer. Makes a tokenizer that suits the config if there
/// is no checkpoint yet.
std::vector<int32_t> compressedIds(Import &source, const Settings &settings);

} // namespace tenon::models::deepseek
