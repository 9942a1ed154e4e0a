// The ports of a language model.
#pragma once

#include "runtime/artifact/Artifact_generated.h"

#include <span>

namespace tenon {

constexpr std::string_view kTokensPort = "tokens";
constexpr std::string_view kLogitsPort = "logits";
constexpr std::string_view kSampledPort = "sampled";
/// The outputs that only the draft head fills start with this.
constexpr std::string_view kDraftPorts = "draft_";

/// Whether it takes token ids and draws tokens.
bool isLanguageModel(const fb::ArtifactT &artifact);

/// Fails unless the model's only input is token ids.
void requireTokenInput(const fb::ArtifactT &artifact);

/// Fails unless the output is there, with `count` such elements in a row.
size_t findOutput(const fb::ArtifactT &artifact, std::string_view name, fb::Element element,
                  int64_t count);

/// The index of the output that has a float for each token of the vocabulary. Fails without one.
size_t logitsOutput(const fb::ArtifactT &artifact);

/// The index of the output that has the token drawn from each row. Fails without one.
size_t sampledOutput(const fb::ArtifactT &artifact);

/// Fails on an id that is not in the vocabulary.
void checkTokens(const fb::ArtifactT &artifact, std::span<const int32_t> tokens);

} // namespace tenon
