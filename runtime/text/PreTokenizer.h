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

/// The `pre_tokenizer` of a tokenizer.json, which cuts a text into words.
class PreTokenizer {
public:
  /// Appends the words that one word becomes.
  using Step = std::function<void(const Word &, std::vector<Word> &)>;

  explicit PreTokenizer(JsonNode config);

  std::vector<Word> split(Word whole) const;

private:
  void addSteps(JsonNode config);

  std::vector<Step> steps;
};

} // namespace tenon::text
