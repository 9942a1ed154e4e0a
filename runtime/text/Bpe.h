#pragma once

#include "runtime/text/JsonNode.h"

#include <tsl/robin_map.h>

#include <string>

namespace tenon::text {

/// The `model` of a tokenizer.json: a vocabulary, and the ranked merges that build its tokens.
class Bpe {
public:
  explicit Bpe(JsonNode config);
  Bpe(const Bpe &) = delete;
  Bpe &operator=(const Bpe &) = delete;

  /// Appends the tokens of one word, in O(n log n): some pipelines make a whole text one word.
  void encode(std::string_view word, std::vector<int32_t> &ids) const;

  std::optional<int32_t> find(std::string_view spelling) const;
  /// By id, and empty where an id has no token.
  const std::vector<std::string> &spellings() const { return tokens; }

private:
  struct Merge {
    int32_t rank;
    int32_t result;
  };
  using Pair = std::pair<int32_t, int32_t>;
  struct PairHash {
    size_t operator()(Pair pair) const;
  };

  void readVocabulary(JsonNode vocabulary);
  void readMerges(JsonNode list);
  int32_t require(std::string_view spelling) const;
  void appendCharacters(std::string_view word, std::vector<int32_t> &ids) const;
  /// Merges the tokens from `start` on.
  void merge(std::vector<int32_t> &ids, size_t start) const;

  std::vector<std::string> tokens;
  /// The keys point into `tokens`.
  tsl::robin_map<std::string_view, int32_t> idOf;
  tsl::robin_map<Pair, Merge, PairHash> merges;
  /// For characters outside the vocabulary. Empty without byte fallback.
  std::vector<int32_t> byteTokens;
  std::optional<int32_t> unknown;
  bool fusesUnknown;
  bool prefersWholeWords;
};

} // namespace tenon::text
