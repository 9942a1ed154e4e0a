#include "compiler/models/deepseek_v41/Settings.h"

#include "compiler/models/deepseek_v41/EngramHash.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace tenon::models::deepseek {

/// The width of a block of FP8 or FP4 values.
constexpr int64_t kBlock = 32;

static int64_t readBlocks(const Config &config, std::string_view key, Range range = kWidths) {
  int64_t width = config.integer(key, range);
  if (width % kBlock != 0)
    config.refuse(key, fmt::format("must be a multiple of {}, to be quantized", kBlock));
  return width;
}

Settings::Settings(const Config &outer) {
  outer["quantization_config"].allowOnly(R"({
    "quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic",
    "weight_block_size": [32, 32], "scale_fmt": "ue8m0", "expert_dtype": "fp4"
  })");
  Config config = outer.textModel().withDefaults(R"({
    "norm_topk_prob": true, "swiglu_limit": 0, "candidate_source_layer_id": -1
  })");
  config.allowOnly(R"({
    "num_key_value_heads": 1, "attention_bias": false, "mlp_bias": false, "tie_word_embeddings": false,
    "hidden_act": "silu", "scoring_func": "sqrtsoftplus", "topk_method": "noaux_tc",
    "n_shared_experts": 1, "n_group": 1, "num_hash_layers": 0, "first_k_dense_replace": 0
  })");
  vocabulary = config.integer("vocab_size", kVocabularies);
  width = readBlocks(config, "hidden_size");
  maxContext = config.integer("max_position_embeddings", kLengths);
  epsilon = config.number("rms_norm_eps");
  stream = {config.integer("hc_mult", {1, 16}), config.integer("hc_sinkhorn_iters", {1, 100}),
            config.number("hc_eps", /*orZero=*/true)};
  readAttention(config);
  readExperts(config);
  planLayers(config);
  if (std::ranges::any_of(layers, &LayerPlan::ratio))
    readIndexer(config);
  readEngram(config);
}

/// Turns neighboring pairs at the end of a head. The result is rotated back, so YaRN's correction
/// of the magnitude has no place.
static Rotary readTailRotary(const Config &config, int64_t headWidth, const RotaryKeys &keys) {
  constexpr std::string_view kKey = "qk_rope_head_dim";
  bool isFraction = !config.has(kKey) && config.has("partial_rotary_factor");
  int64_t turning =
      isFraction ? readRotaryWidth(config, headWidth, keys) : config.integer(kKey, {2, headWidth});
  if (turning % 2 != 0)
    config.refuse(kKey, "must be even");
  for (const Config &place :
       {config["rope_scaling"], config["rope_parameters"], config["rope_parameters"][keys.kind]})
    place.allowOnly(R"({"attention_factor": 1})");
  return {readRotary(config, turning, keys).frequencies, 1, headWidth - turning, true};
}

void Settings::readAttention(const Config &config) {
  attention.heads = config.integer("num_attention_heads", kHeadCounts);
  attention.headWidth = readBlocks(config, "head_dim", kHeadWidths);
  attention.queryRank = readBlocks(config, "q_lora_rank");
  attention.groups = config.integer("o_groups", kHeadCounts);
  if (attention.heads % attention.groups != 0)
    config.refuse("o_groups", "must divide num_attention_heads");
  attention.groupRank = readBlocks(config, "o_lora_rank", {1, kWidths.most / attention.groups});
  attention.window = config.integer("sliding_window", kLengths);
  attention.plain = readTailRotary(config, attention.headWidth, {"main", "rope_theta", false});
}

void Settings::readExperts(const Config &config) {
  experts.count = config.integer("n_routed_experts", kExpertCounts);
  experts.picks = config.integer("num_experts_per_tok", {1, std::min(experts.count, kMostPicks)});
  experts.width = readBlocks(config, "moe_intermediate_size");
  experts.scale = config.number("routed_scaling_factor");
  experts.limit = config.number("swiglu_limit", /*orZero=*/true);
  experts.normalize = config.flag("norm_topk_prob") && experts.picks > 1;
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
                    fmt::format("must include layer {}, which is in kv_source_layer_ids", l));
    if (plan.selector == l && plan.ratio == 0)
      config.refuse("index_source_layer_ids", fmt::format("layer {} has 0 in compress_ratios", l));
    if (plan.ratio > 0 && (plan.owner < 0 || ratios[plan.owner] != plan.ratio))
      config.refuse("kv_source_layer_ids",
                    fmt::format("layer {} has no owner with its ratio of {} in compress_ratios", l,
                                plan.ratio));
    layers.push_back(plan.ratio > 0 ? plan : LayerPlan());
  }
}

void Settings::readIndexer(const Config &config) {
  attention.stretched =
      readTailRotary(config, attention.headWidth, {"compress", "compress_rope_theta", true});
  int64_t turning = 2 * std::ssize(attention.stretched.frequencies);
  indexer.heads = config.integer("index_n_heads", kHeadCounts);
  indexer.headWidth = readBlocks(config, "index_head_dim", {turning, kHeadWidths.most});
  indexer.topK = config.integer("index_topk", kWidths);

  constexpr std::string_view kSource = "candidate_source_layer_id";
  int64_t source = config.integer(kSource, {INT32_MIN, std::ssize(layers) - 1});
  indexer.candidateSource = std::max<int64_t>(source, -1);
  if (source < 0)
    return;
  if (layers[source].selector != source)
    config.refuse(kSource, "must be in index_source_layer_ids");
  for (int64_t l = source; l < std::ssize(layers); ++l)
    if (layers[l].selector == l && layers[l].owner != layers[source].owner)
      config.refuse(kSource, fmt::format("the later indexer of layer {} has another owner", l));
  indexer.candidateBlocks = config.integer("candidate_topk_blocks", kWidths);
  indexer.blockSize = config.integer("candidate_block_size", {1, 1024});
  // The newest block may hold a single entry.
  if ((indexer.candidateBlocks - 1) * indexer.blockSize + 1 < indexer.topK)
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
                    fmt::format("the primes of layer {} add up to {}", ids[i], rows));
    layers[ids[i]].engram = {
        sizes[i], primes, engramMultipliers(ids[i], engram.compressedVocabulary, engram.longest)};
  }
}

} // namespace tenon::models::deepseek
