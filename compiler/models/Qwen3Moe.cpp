// Qwen3-MoE: Qwen3's attention, and a softmax that picks experts.
#include "compiler/models/Families.h"
#include "compiler/models/Llama.h"

namespace tenon::models {
namespace {

constexpr std::string_view kDefaults = R"({
  "num_key_value_heads": 4, "max_position_embeddings": 32768, "use_sliding_window": false,
  "sliding_window": 4096, "decoder_sparse_step": 1, "num_experts": 128, "num_experts_per_tok": 8,
  "moe_intermediate_size": 768, "norm_topk_prob": false
})";

class Qwen3Moe : public Llama {
public:
  explicit Qwen3Moe(Import &source) : Llama(source, source.config.withDefaults(kDefaults)) {
    config.allowOnly(R"({"mlp_bias": false})");
  }

private:
  Attention attentionOf(int64_t index) override {
    Attention kind = Llama::attentionOf(index);
    kind.normalizesHeads = true;
    if (config.flag("use_sliding_window"))
      kind.window = config.integer("sliding_window", kLengths);
    return kind;
  }

  Value feedForward(int64_t index, const Name &l, Value x) override {
    // transformers reads the first spelling and writes the second.
    int64_t count =
        config.integer(config.has("num_local_experts") ? "num_local_experts" : "num_experts",
                       {0, kExpertCounts.most});
    if (count == 0 || (index + 1) % config.integer("decoder_sparse_step", kLayerCounts) != 0 ||
        llvm::is_contained(config.integers("mlp_only_layers", {0, kLayerCounts.most}), index))
      return Llama::feedForward(index, l, x);
    Value logits = linear(x, l["gate"], count, f32);
    return experts(l, x, route(Scoring::Softmax, logits, {}, 1, config.flag("norm_topk_prob")));
  }
};

} // namespace

Family qwen3Moe() {
  return {{"qwen3_moe"}, [](Import &source) { Qwen3Moe(source).build(); }};
}

} // namespace tenon::models
