// The settings that DeepSeek-V4 and V4.1 have in common, checked.
#pragma once

#include "compiler/import/Rotary.h"

namespace tenon::models::deepseek {

struct Sizes {
  /// Widths that are quantized must be multiples of `block`.
  Sizes(const Config &config, int64_t block);

  /// For a model with compressed entries.
  void readIndexer(const Config &config);
  int64_t readBlocks(const Config &config, std::string_view key, Range range = kWidths) const;

  int64_t block, vocabulary, width, maxContext;
  double epsilon;

  struct {
    int64_t heads, headWidth, queryRank, groups, groupRank, window;
    /// For layers without and with compressed entries.
    Rotary plain, stretched;
  } attention{};

  struct {
    int64_t heads, headWidth, topK;
    Rotary rotary;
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

private:
  void readAttention(const Config &config);
  void readExperts(const Config &config);
};

} // namespace tenon::models::deepseek
