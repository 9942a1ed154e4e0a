// DeepSeek-V4.1's config, checked, and the plan of its layers.
#pragma once

#include "compiler/models/deepseek/Sizes.h"

#include <optional>

namespace tenon::models::deepseek {

struct EngramTable {
  int64_t rows;
  std::vector<int64_t> primes, multipliers;
};

struct LayerPlan {
  /// The tokens in a compressed entry, or 0 if the layer sees only its window.
  int64_t ratio = 0;
  /// The layer whose entries and index keys this one reads, and the layer that chooses among them.
  /// Either may be this layer itself.
  int64_t owner = -1, selector = -1;
  std::optional<EngramTable> engram;
};

struct Settings : Sizes {
  explicit Settings(const Config &outer);

  std::vector<LayerPlan> layers;

  struct {
    /// The layer that makes them, or -1.
    int64_t source, blocks, blockSize;
  } candidates{};

  struct {
    int64_t longest, headWidth, compressedVocabulary, padToken;
  } engram{};

private:
  void planLayers(const Config &config);
  void readCandidates(const Config &config);
  void readEngram(const Config &config);
};

} // namespace tenon::models::deepseek
