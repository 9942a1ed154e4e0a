// The text layer, as an artifact describes it.
#pragma once

#include "runtime/Error.h"
#include "runtime/artifact/Artifact_generated.h"
#include "runtime/text/Chat.h"
#include "runtime/text/chat/Template.h"

namespace tenon {

inline Tokenizer loadTokenizer(const fb::ArtifactT &artifact) {
  if (artifact.tokenizer.empty())
    fail("the artifact has no tokenizer, because its checkpoint had no tokenizer.json that Tenon "
         "supports. It works "
         "with token ids only.");
  return Tokenizer(artifact.tokenizer);
}

inline ChatFormat loadChatFormat(const fb::ArtifactT &artifact, const Tokenizer &tokenizer) {
  ChatFormat format(tokenizer, artifact.chat_template, artifact.chat_format);
  // The template was checked with the end of turn as its `eos_token`.
  if (artifact.chat_template.contains("eos_token") &&
      !std::ranges::contains(artifact.end_tokens, format.endOfTurn()))
    chat::refuseTemplate(std::format("uses eos_token, but its config does not end on {}",
                                     tokenizer.spelling(format.endOfTurn())));
  return format;
}

} // namespace tenon
