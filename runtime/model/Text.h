// The text layer, as an artifact describes it.
#pragma once

#include "runtime/Error.h"
#include "runtime/artifact/Artifact_generated.h"
#include "runtime/text/Chat.h"

namespace tenon {

inline Tokenizer loadTokenizer(const fb::ArtifactT &artifact) {
  if (artifact.tokenizer.empty())
    fail("the artifact has no tokenizer, because its checkpoint had no tokenizer.json that Tenon "
         "supports. It works "
         "with token ids only.");
  return Tokenizer(artifact.tokenizer);
}

inline ChatFormat loadChatFormat(const fb::ArtifactT &artifact, const Tokenizer &tokenizer) {
  return {tokenizer, artifact.chat_template, artifact.chat_format};
}

} // namespace tenon
