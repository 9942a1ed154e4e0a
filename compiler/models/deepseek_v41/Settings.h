// DeepSeek-V4.1's config, checked, and the plan of its layers.
#pragma once

#include "compiler/import/Rotary.h"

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

struct Settings {
  explicit Settings(const Config &outer);

  int64_t vocabulary, width, maxContext;
  double epsilon;
  std::vector<LayerPlan> layers;

  struct {
    int64_t heads, headWidth, queryRank, groups, groupRank, window;
    /// For layers without and with compressed entries.
    Rotary plain, stretched;
  } attention{};

  struct {
    int64_t heads, headWidth, topK;
    /// The layer that makes candidates, or -1.
    int64_t candidateSource, candidateBlocks, blockSize;
  } indexer{};

  struct {
    int64_t vectors, iterations;
    double epsilon;
  } stream{};

  struct {
    int64_t count, picks, width;
    double scale, limit;
    bool normalize;
  } experts{};

  struct {
    int64_t longest, headWidth, compressedVocabulary, padToken;
  } engram{};

private:
  void readAttention(const Config &config);
  void readExperts(const Config &config);
  void planLayers(const Config &config);
  void readIndexer(const Config &config);
  void readEngram(const Config &config);
};

} // namespace tenon::models::deepseek
