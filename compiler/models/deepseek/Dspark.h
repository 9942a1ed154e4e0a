// DSpark, V4.1's draft head.
#pragma once

#include "compiler/models/deepseek/Release.h"

namespace tenon::models::deepseek {

struct Dspark {
  /// Fails if the config has no draft head.
  Dspark(const Config &outer, const Settings &model);

  /// Adds its function to the module, after the model's.
  void build(Import &source, Release release) const;

  static std::string stageName(int64_t stage) { return "mtp." + std::to_string(stage); }
  /// Of each stage's ring of context rows: the draft's first row sees a whole window before it.
  int64_t window() const { return sizes.attention.window + 1; }

  /// The model's, but for the experts.
  Sizes sizes;
  int64_t rows, stages, noiseToken, markovRank;
  /// The layers whose inputs make the context.
  std::vector<int64_t> targets;
};

} // namespace tenon::models::deepseek
