#pragma once

#include "runtime/text/JsonNode.h"

#include <string>

namespace tenon::text {

/// A stretch of text that merges do not cross.
struct Word {
  std::string text;
  /// Whether it is the very start of the input.
  bool first = false;
};

/// All that a tokenizer.json does between finding added tokens and merging: it cuts a text into
/// words.
class PreTokenizer {
public:
  /// Appends the words that one word becomes.
  using Step = std::function<void(const Word &, std::vector<Word> &)>;

  explicit PreTokenizer(JsonNode root);

  std::vector<Word> split(Word whole) const;

private:
  void addPieceSteps(JsonNode config);
  void addSteps(JsonNode config);
  void addMetaspace(const std::string &space, std::string_view scheme);

  std::vector<Step> steps;
};

} // namespace tenon::text
