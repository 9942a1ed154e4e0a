// What the commands read: prompts, token files and models.
#pragma once

#include "runtime/text/Tokenizer.h"
#include "tools/cli/Commands.h"

namespace tenon::cli {

/// A JSON array, or ids separated by white space or commas.
std::vector<int32_t> readTokensFile(const std::string &path, const fb::ArtifactT &artifact);

struct Prompt {
  std::vector<int32_t> tokens;
  /// For a chat, the token that ends the reply.
  std::optional<int32_t> endOfTurn;
};

/// For a prompt given as text or as a text file.
Prompt encodePrompt(const PromptArguments &arguments, const fb::ArtifactT &artifact,
                    const Tokenizer &tokenizer);

/// Shows progress on a terminal, and warns of a context that the model was not made for.
std::unique_ptr<Model> loadModel(const fb::ArtifactT &artifact, ModelOptions options);

} // namespace tenon::cli
