#include "compiler/models/Gemma3.h"

#include "compiler/models/Families.h"

namespace tenon::models {
namespace {

constexpr std::string_view kDefaults = R"({
  "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
  "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131072,
  "sliding_window": 4096, "sliding_window_pattern": 6,
  "rope_theta": 1000000, "rope_local_base_freq": 10000, "tie_word_embeddings": true
})";

Config readConfig(const Config &outer, std::string_view defaults) {
  // A multimodal file may say either here or in the text model that the head is not tied.
  bool untied = outer.has("tie_word_embeddings") && !outer.flag("tie_word_embeddings");
  Config config =
      outer.textModel().withDefaults(untied ? R"({"tie_word_embeddings": false})" : "{}");
  config.allowOnly(R"({"attn_logit_softcapping": null})");
  // Text alone is causal with `vision`.
  if (!config.is("use_bidirectional_attention", R"("vision")"))
    config.allowOnly(R"({"use_bidirectional_attention": false})");
  return config.withDefaults(defaults);
}

} // namespace

Gemma3::Gemma3(Import &source, std::string_view defaults)
    : Llama(source, readConfig(source.config, defaults)) {
  // GGUF has the 1 added already.
  normOffset = source.artifact.gguf ? 0 : 1;
  activationKey = "hidden_activation";
  auto isBody = [&](const Name &prefix) { return holds(prefix["norm.weight"]); };
  if (isBody("model.language_model")) {
    body = "model.language_model";
  } else if (isBody("language_model.model") ||
             (source.config.has("text_config") && !isBody(body))) {
    body = "language_model.model";
    headName = "language_model.lm_head";
  }
}

Value Gemma3::scaled(Value x, double factor) {
  return map(x.getType(), {x},
             [&](Scalar value) { return value * value.constant(factor).to(bf16); });
}

Llama::Attention Gemma3::attentionOf(int64_t index) {
  bool local = slides(
      index, [&] { return (index + 1) % config.integer("sliding_window_pattern", kLengths) != 0; });
  RotaryKeys keys =
      local ? RotaryKeys{"sliding_attention", "rope_local_base_freq", false} : RotaryKeys{};
  Attention kind = attentionWith(keys, headWidth);
  kind.scale = 1 / std::sqrt(config.number("query_pre_attn_scalar"));
  kind.window = local ? config.integer("sliding_window", kLengths) : 0;
  kind.normalizesHeads = true;
  return kind;
}

Value Gemma3::block(int64_t index, const Name &l, const Attention &kind, Value h) {
  Value attended = attention(index, l["self_attn"], kind, norm(h, l["input_layernorm"]));
  h = add(h, norm(attended, l["post_attention_layernorm"]));
  Value x = tap("ffn_in", norm(h, l["pre_feedforward_layernorm"]));
  Value transformed = tap("ffn_out", feedForward(index, l["mlp"], x));
  return add(h, norm(transformed, l["post_feedforward_layernorm"]));
}

Value Gemma3::head(Value x, Value matrix) {
  Value logits = Llama::head(x, matrix);
  if (!config.has("final_logit_softcapping"))
    return logits;
  return softcap(logits, config.number("final_logit_softcapping"));
}

Family gemma3() {
  return {{"gemma3", "gemma3_text"}, [](Import &source) { Gemma3(source, kDefaults).build(); }};
}

} // namespace tenon::models
