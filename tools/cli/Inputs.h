// What the commands read: prompts, token files and models.
#pragma once

#include "runtime/text/Tokenizer.h"
#include "tools/cli/Commands.h"

namespace tenon::cli {

/// A JSON array, or ids separated by white space or commas.
std::vector<int32_t> readTokensFile(const std::string &path, const fb::ArtifactT &artifact);

struct Prompt {
  std::vector<int32_t> tokens;
  /// For a chat, the tokens that end the reply.
  std::vector<int32_t> endTokens;
};

/// For a prompt given as text or as a text file, which may follow `earlier` tokens.
Prompt encodePrompt(const PromptArguments &arguments, const fb::ArtifactT &artifact,
                    const Tokenizer &tokenizer, std::span<const int32_t> earlier = {});

/// To feed the prompt's tokens from `first` on.
Request makeRequest(const RunArguments &arguments, Sequence &sequence, const Prompt &prompt,
                    size_t first = 0);

/// Returns the tokens that are yet to be fed, and says so if that is all of them.
std::span<const int32_t> restoreState(const StateFile &file, Sequence &sequence,
                                      const Identity &identity);

/// Shows progress on a terminal, and warns of a context that the model was not made for.
std::unique_ptr<Model> loadModel(const fb::ArtifactT &artifact, ModelOptions options);

} // namespace tenon::cli
