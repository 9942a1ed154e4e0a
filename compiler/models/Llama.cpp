#include "compiler/models/Llama.h"

#include "compiler/models/Families.h"

namespace tenon::models {

constexpr std::string_view kDefaults = R"({
  "hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 10000, "max_position_embeddings": 2048,
  "attention_bias": false, "mlp_bias": false, "tie_word_embeddings": false, "torch_dtype": "bfloat16"
})";

Llama::Llama(Import &source, const Config &given)
    : ModelBuilder(source), config(given.withDefaults(kDefaults)),
      layers(config.integer("num_hidden_layers", kLayerCounts)),
      width(config.integer("hidden_size", kWidths)),
      heads(config.integer("num_attention_heads", kHeadCounts)),
      headWidth(config.has("head_dim") ? config.integer("head_dim", kHeadWidths) : width / heads),
      epsilon(config.number("rms_norm_eps")) {
  source.config.allowOnly(R"({"quantization_config": null, "quantization": null})");
  if (headWidth < kHeadWidths.least || headWidth > kHeadWidths.most)
    config.refuse("head_dim", "hidden_size / num_attention_heads is no usable size for a head");
  if (!source.checkpoint)
    releasedType = config.choose<mlir::Type>(
        config.has("dtype") ? "dtype" : "torch_dtype",
        {{"bfloat16", bf16}, {"float16", getF16Type()}, {"float32", f32}});
}

void Llama::build() {
  bool tied = config.flag("tie_word_embeddings");
  shapes::Extents shape{config.integer("vocab_size", kVocabularies), width};
  Moments unitLogits{0, deviationFor(width)};
  Value table = weight(body["embed_tokens.weight"], shape, tied ? unitLogits : Moments{0, 1}, bf16);
  Value h = embed(table);
  for (int64_t i = 0; i < layers; ++i)
    layer(layerName(i), [&] { h = tap("out", block(i, body["layers"][i], attentionOf(i), h)); });
  h = norm(h, body["norm"]);
  finish(head(h, tied ? table : weight(headName["weight"], shape, unitLogits, bf16)),
         config.integer("max_position_embeddings", kLengths));
}

Value Llama::block(int64_t index, const Name &l, const Attention &kind, Value h) {
  h = add(h, attention(index, l["self_attn"], kind, norm(h, l["input_layernorm"])));
  Value x = tap("ffn_in", norm(h, l["post_attention_layernorm"]));
  return add(h, tap("ffn_out", feedForward(index, l["mlp"], x)));
}

Llama::Attention Llama::attentionOf(int64_t) {
  return {readRotary(config, readRotaryWidth(config, headWidth)), 1 / std::sqrt(double(headWidth)),
          heads};
}

Value Llama::attention(int64_t, const Name &l, const Attention &kind, Value x) {
  constexpr std::string_view kKvHeads = "num_key_value_heads";
  int64_t kvHeads = config.has(kKvHeads) ? config.integer(kKvHeads, kHeadCounts) : heads;
  if (kind.heads % kvHeads != 0)
    config.refuse(kKvHeads, "must divide num_attention_heads");
  auto projectHeads = [&](const char *name, int64_t count) {
    return splitHeads(project(x, l[name], count * headWidth, "attention_bias"), count);
  };

  tap("attn_in", x);
  Value q = projectHeads("q_proj", kind.heads);
  Value k = projectHeads("k_proj", kvHeads);
  Value v = projectHeads("v_proj", kvHeads);
  if (kind.normalizesHeads) {
    q = norm(q, l["q_norm"]);
    k = norm(k, l["k_norm"]);
  }
  q = rope(q, kind.rotary);
  k = rope(k, kind.rotary);
  mlir::FlatSymbolRefAttr space = kind.window ? nullptr : rowSpace("tokens", 1);
  Value keys = keep("keys", k, kind, space);
  Value values = keep("values", v, kind, space);
  Value o = flatten(gateHeads(l, attend(q, keys, values, kind.scale), x));
  return tap("attn_out", project(o, l["o_proj"], width, "attention_bias", kAttentionGain));
}

Activation Llama::activation() const {
  return config.choose<Activation>(activationKey, {{"silu", Activation::Silu},
                                                   {"swish", Activation::Silu},
                                                   {"gelu_pytorch_tanh", Activation::GeluTanh},
                                                   {"gelu_new", Activation::GeluTanh}});
}

Value Llama::mlp(const Name &l, Value x, int64_t inner) {
  Value gate = project(x, l["gate_proj"], inner, "mlp_bias");
  Value up = project(x, l["up_proj"], inner, "mlp_bias");
  return project(gated(activation(), gate, up), l["down_proj"], width, "mlp_bias");
}

Value Llama::project(Value x, const Name &name, int64_t outputs, const char *biasKey, double gain) {
  if (!config.flag(biasKey))
    return linear(x, name, outputs, bf16, gain);
  return map(tensorOf({kRows, outputs}, bf16),
             {linear(x, name, outputs, f32, gain), weight(name["bias"], outputs, {0, 0.1}, bf16)},
             [](Scalar product, Scalar bias) { return product + bias; });
}

bool Llama::slides(int64_t index, llvm::function_ref<bool()> otherwise) const {
  if (!config.has("layer_types"))
    return otherwise();
  std::vector<std::string> types = config.texts("layer_types");
  if (std::ssize(types) < layers)
    config.refuse("layer_types", "needs an entry for each layer");
  if (types[index] != "sliding_attention" && types[index] != "full_attention")
    config.refuse("layer_types",
                  "'" + types[index] + "' is neither sliding_attention nor full_attention");
  return types[index] == "sliding_attention";
}

Family llama() {
  return {{"llama"}, [](Import &source) { Llama(source, source.config).build(); }};
}

} // namespace tenon::models
