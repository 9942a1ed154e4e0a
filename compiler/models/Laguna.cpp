// Laguna: Qwen3's attention with a gate on each head, mostly in windows, and a mixture of experts.
#include "compiler/models/Families.h"
#include "compiler/models/Llama.h"

namespace tenon::models {
namespace {

constexpr std::string_view kDefaults = R"({
  "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 131072,
  "sliding_window": 512, "gating": true, "num_experts": 256, "num_experts_per_tok": 8,
  "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512,
  "moe_routed_scaling_factor": 1, "moe_router_logit_softcapping": 0,
  "rope_parameters": {"full_attention": {"rope_theta": 500000, "partial_rotary_factor": 0.5},
                      "sliding_attention": {"rope_theta": 10000, "partial_rotary_factor": 1}}
})";

class Laguna : public Llama {
public:
  explicit Laguna(Import &source) : Llama(source, source.config.withDefaults(kDefaults)) {
    config.allowOnly(R"({"moe_apply_router_weight_on_input": false, "norm_topk_prob": true,
      "use_bidirectional_attention": false, "mlp_bias": false, "rope_scaling": null,
      "swa_rope_parameters": null, "swa_attention_sink_enabled": false})");
    // Some releases repeat `gating` for each layer.
    if (config.has("gating_types"))
      for (const std::string &type : config.texts("gating_types"))
        if (type != (gatesByHead() ? "per_head" : "per_element"))
          config.refuse("gating_types", "each entry must agree with gating");
  }

private:
  Attention attentionOf(int64_t index) override {
    constexpr std::string_view kHeads = "num_attention_heads_per_layer";
    std::vector<int64_t> counts = config.integers(kHeads, kHeadCounts);
    if (config.has(kHeads) && std::ssize(counts) != layers)
      config.refuse(kHeads, "needs an entry for each layer");
    bool local = slides(index, [] { return false; });
    if (local && !config["rope_parameters"].has("sliding_attention"))
      config.refuse("rope_parameters", "needs an entry for sliding_attention");
    Attention kind = attentionWith({local ? "sliding_attention" : "full_attention"}, headWidth);
    kind.heads = counts.empty() ? heads : counts[index];
    kind.window = local ? config.integer("sliding_window", kLengths) : 0;
    kind.normalizesHeads = true;
    return kind;
  }

  bool gatesByHead() const {
    return config.is("gating", "true") ||
           config.choose<bool>("gating", {{"per-head", true}, {"per-element", false}});
  }

  Value gateHeads(const Name &l, Value o, Value x) override {
    bool perHead = gatesByHead();
    int64_t count = shapes::shapeOf(o)[1];
    Value gate = linear(x, l["g_proj"], perHead ? count : count * headWidth);
    gate = map(gate.getType(), {gate}, [](Scalar logit) { return softplus(logit); });
    return map(o.getType(), {o, perHead ? gate : splitHeads(gate, count)},
               [](Scalar result, Scalar factor) { return result * factor; });
  }

  bool isSparse(int64_t index) const {
    constexpr std::string_view kKey = "mlp_layer_types";
    if (!config.has(kKey))
      return index > 0;
    std::vector<std::string> types = config.texts(kKey);
    if (std::ssize(types) != layers || (types[index] != "dense" && types[index] != "sparse"))
      config.refuse(kKey, "needs dense or sparse for each layer");
    return types[index] == "sparse";
  }

  Value feedForward(int64_t index, const Name &l, Value x) override {
    if (!isSparse(index))
      return Llama::feedForward(index, l, x);
    int64_t count = config.integer("num_experts", kExpertCounts);
    Value logits = linear(x, l["gate"], count, f32);
    if (double cap = config.number("moe_router_logit_softcapping", /*orZero=*/true); cap > 0)
      logits = softcap(logits, cap);
    Name bias = l["gate.e_score_correction_bias"];
    RouterOp router = route(
        Scoring::Sigmoid, logits,
        weight(holds(bias) ? bias : l["experts.e_score_correction_bias"], count, {0, 0.01}, f32),
        config.number("moe_routed_scaling_factor"), /*normalize=*/true);
    return experts(
        l, x, router,
        mlp(l["shared_expert"], x, config.integer("shared_expert_intermediate_size", kWidths)));
  }
};

} // namespace

Family laguna() {
  return {{"laguna"}, [](Import &source) { Laguna(source).build(); }};
}

} // namespace tenon::models
