#include "compiler/models/deepseek/Settings.h"

#include "compiler/models/deepseek/EngramHash.h"

#include <format>

#include <algorithm>
#include <numeric>

namespace tenon::models::deepseek {

/// The width of a block of FP8 or FP4 values.
constexpr int64_t kBlock = 32;

static Config checked(const Config &outer) {
  outer["quantization_config"].allowOnly(R"({
    "quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic",
    "weight_block_size": [32, 32], "scale_fmt": "ue8m0", "expert_dtype": "fp4"
  })");
  outer.textModel().allowOnly(R"({"num_hash_layers": 0})");
  return outer.textModel().withDefaults(R"({
    "norm_topk_prob": true, "swiglu_limit": 0, "candidate_source_layer_id": -1
  })");
}

Settings::Settings(const Config &outer) : Sizes(checked(outer), kBlock) {
  Config config = checked(outer);
  planLayers(config);
  if (std::ranges::any_of(layers, &LayerPlan::ratio)) {
    readIndexer(config);
    readCandidates(config);
  }
  readEngram(config);
}

void Settings::planLayers(const Config &config) {
  int64_t count = config.integer("num_hidden_layers", kLayerCounts);
  // Any further entries belong to the draft head.
  std::vector<int64_t> ratios = config.integers("compress_ratios", {0, 1024});
  if (std::ssize(ratios) < count)
    config.refuse("compress_ratios", "needs an entry for each layer");
  std::vector<int64_t> owners = config.integers("kv_source_layer_ids", {0, count - 1});
  std::vector<int64_t> selectors = config.integers("index_source_layer_ids", {0, count - 1});

  LayerPlan plan;
  for (int64_t l = 0; l < count; ++l) {
    plan.ratio = ratios[l];
    plan.owner = std::ranges::count(owners, l) > 0 ? l : plan.owner;
    plan.selector = std::ranges::count(selectors, l) > 0 ? l : plan.selector;
    if (plan.owner == l && plan.selector != l)
      config.refuse("index_source_layer_ids",
                    std::format("must include layer {}, which is in kv_source_layer_ids", l));
    if (plan.selector == l && plan.ratio == 0)
      config.refuse("index_source_layer_ids", std::format("layer {} has 0 in compress_ratios", l));
    if (plan.ratio > 0 && (plan.owner < 0 || ratios[plan.owner] != plan.ratio))
      config.refuse("kv_source_layer_ids",
                    std::format("layer {} has no owner with its ratio of {} in compress_ratios", l,
                                plan.ratio));
    layers.push_back(plan.ratio > 0 ? plan : LayerPlan());
  }
}

void Settings::readCandidates(const Config &config) {
  constexpr std::string_view kSource = "candidate_source_layer_id";
  int64_t source = config.integer(kSource, {INT32_MIN, std::ssize(layers) - 1});
  candidates.source = std::max<int64_t>(source, -1);
  if (source < 0)
    return;
  if (layers[source].selector != source)
    config.refuse(kSource, "must be in index_source_layer_ids");
  for (int64_t l = source; l < std::ssize(layers); ++l)
    if (layers[l].selector == l && layers[l].owner != layers[source].owner)
      config.refuse(kSource, std::format("the later indexer of layer {} has another owner", l));
  candidates.blocks = config.integer("candidate_topk_blocks", kWidths);
  candidates.blockSize = config.integer("candidate_block_size", {1, 1024});
  // The newest block may hold a single entry.
  if ((candidates.blocks - 1) * candidates.blockSize + 1 < indexer.topK)
    config.refuse("candidate_topk_blocks", "may then leave fewer candidates than index_topk");
}

void Settings::readEngram(const Config &config) {
  std::vector<int64_t> ids = config.integers("engram_layer_ids", {0, std::ssize(layers) - 1});
  if (ids.empty())
    return;
  engram.longest = config.integer("engram_max_ngram_size", {2, 16});
  engram.headWidth = readBlocks(config, "engram_head_dim", kHeadWidths);
  engram.compressedVocabulary = config.integer("engram_compressed_vocab_size", {1, vocabulary});
  engram.padToken = config.integer("engram_pad_token_id", {0, vocabulary - 1});
  std::vector<int64_t> sizes = config.integers("engram_num_embeddings", {1, INT32_MAX});
  if (sizes.size() != ids.size())
    config.refuse("engram_num_embeddings", "needs an entry for each of engram_layer_ids");

  int64_t columns = (engram.longest - 1) * config.integer("engram_n_heads", {1, 64});
  int64_t next = config.integer("engram_vocab_size", {1, INT32_MAX});
  for (size_t i = 0; i < ids.size(); ++i) {
    if (layers[ids[i]].engram)
      config.refuse("engram_layer_ids", "must not repeat a layer");
    std::vector<int64_t> primes = consecutivePrimes(next, columns);
    next = primes.back() + 1;
    if (int64_t rows = std::reduce(primes.begin(), primes.end()); rows != sizes[i])
      config.refuse("engram_num_embeddings",
                    std::format("the primes of layer {} add up to {}", ids[i], rows));
    layers[ids[i]].engram = {
        sizes[i], primes, engramMultipliers(ids[i], engram.compressedVocabulary, engram.longest)};
  }
}

} // namespace tenon::models::deepseek
