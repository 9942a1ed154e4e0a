#include "compiler/models/deepseek/Sizes.h"

#include <format>

namespace tenon::models::deepseek {

int64_t Sizes::readBlocks(const Config &config, std::string_view key, Range range) const {
  int64_t count = config.integer(key, range);
  if (count % block != 0)
    config.refuse(key, std::format("must be a multiple of {}, to be quantized", block));
  return count;
}

Sizes::Sizes(const Config &config, int64_t block)
    : block(block), vocabulary(config.integer("vocab_size", kVocabularies)),
      width(readBlocks(config, "hidden_size")),
      maxContext(config.integer("max_position_embeddings", kLengths)),
      epsilon(config.number("rms_norm_eps")),
      stream{config.integer("hc_mult", {1, 16}), config.integer("hc_sinkhorn_iters", {1, 100}),
             config.number("hc_eps", /*orZero=*/true)} {
  config.allowOnly(R"({
    "num_key_value_heads": 1, "attention_bias": false, "mlp_bias": false, "tie_word_embeddings": false,
    "hidden_act": "silu", "scoring_func": "sqrtsoftplus", "topk_method": "noaux_tc",
    "n_shared_experts": 1, "n_group": 1, "first_k_dense_replace": 0
  })");
  readAttention(config);
  readExperts(config);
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

void Sizes::readAttention(const Config &config) {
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

void Sizes::readExperts(const Config &config) {
  experts.count = config.integer("n_routed_experts", kExpertCounts);
  experts.picks = config.integer("num_experts_per_tok", {1, std::min(experts.count, kMostPicks)});
  experts.width = readBlocks(config, "moe_intermediate_size");
  experts.scale = config.number("routed_scaling_factor");
  experts.limit = config.number("swiglu_limit", /*orZero=*/true);
  experts.normalize = config.flag("norm_topk_prob") && experts.picks > 1;
}

void Sizes::readIndexer(const Config &config) {
  attention.stretched =
      readTailRotary(config, attention.headWidth, {"compress", "compress_rope_theta", true});
  int64_t turning = 2 * std::ssize(attention.stretched.frequencies);
  indexer.heads = config.integer("index_n_heads", kHeadCounts);
  indexer.headWidth = readBlocks(config, "index_head_dim", {turning, kHeadWidths.most});
  indexer.topK = config.integer("index_topk", kWidths);
  indexer.rotary = attention.stretched;
  indexer.rotary.from += indexer.headWidth - attention.headWidth;
}

} // namespace tenon::models::deepseek
