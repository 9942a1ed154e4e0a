#pragma once

#include "runtime/text/JsonNode.h"

#include <string>

namespace tenon::text {

/// The `normalizer` of a tokenizer.json, which rewrites a text before it is split.
class Normalizer {
public:
  using Step = std::function<std::string(std::string_view)>;

  explicit Normalizer(JsonNode config);

  std::string normalize(std::string_view text) const;

private:
  std::vector<Step> steps;
};

} // namespace tenon::text
