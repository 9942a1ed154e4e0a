#pragma once

#include "runtime/text/Tokenizer.h"

namespace tenon {

/// Engram's view of a vocabulary, in which tokens that differ only by case, accents or surrounding
/// space are the same.
struct CompressedVocabulary {
  /// The compressed id of each token, numbered in order of first appearance.
  std::vector<int32_t> ids;
  /// How many distinct ids there are. The caller must check it against the model's config.
  int32_t count = 0;
};

CompressedVocabulary compressVocabulary(const Tokenizer &tokenizer);

} // namespace tenon
