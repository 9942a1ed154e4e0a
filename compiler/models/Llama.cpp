#include "compiler/models/Llama.h"

#include "compiler/import/Quantization.h"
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
  checkQuantization(source.config);
  if (headWidth < kHeadWidths.least || headWidth > kHeadWidths.most)
    config.refuse("head_dim", "hidden_size / num_attention_heads is no usable size for a head");
  if (!source.checkpoint)
    releasedType = config.choose<mlir::Type>(
        config.has("dtype") ? "dtype" : "torch_dtype",
        {{"bfloat16", bf16}, {"float16", getF16Type()}, {"float32", f32}});
}

void Llama::build() {
  bool tied = source.tied = config.flag("tie_word_embeddings");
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

Llama::Attention Llama::attentionWith(const RotaryKeys &keys, int64_t channels) const {
  constexpr std::string_view kKvHeads = "num_key_value_heads";
  Attention kind{readRotary(config, readRotaryWidth(config, channels, keys), keys),
                 1 / std::sqrt(double(channels)), heads,
                 config.has(kKvHeads) ? config.integer(kKvHeads, kHeadCounts) : heads, channels};
  kind.rotary.divided = keys.kind == RotaryKeys().kind && holds(kRopeDivisors);
  // GGUF reorders the rows of Llama's queries and keys, so that partners are neighbors.
  kind.rotary.adjacent = source.artifact.gguf && source.config.is("model_type", R"("llama")");
  return kind;
}

Value Llama::attention(int64_t index, const Name &l, const Attention &kind, Value x) {
  if (kind.heads % kind.kvHeads != 0)
    config.refuse("num_key_value_heads", "must divide num_attention_heads");
  tap("attn_in", x);
  Value q = prepare(projectHeads(x, l["q_proj"], kind.heads, kind), l["q_norm"], kind);
  auto [keys, values] = remember(index, l, kind, x);
  Value o = flatten(gateHeads(l, attend(q, keys, values, kind.scale), x));
  return tap("attn_out", project(o, l["o_proj"], width, "attention_bias", kAttentionGain));
}

std::pair<Value, Value> Llama::remember(int64_t, const Name &l, const Attention &kind, Value x) {
  Value k = projectHeads(x, l["k_proj"], kind.kvHeads, kind);
  Value v = projectHeads(x, l["v_proj"], kind.kvHeads, kind);
  return keep(prepare(k, l["k_norm"], kind), v, kind);
}

std::pair<Value, Value> Llama::keep(Value keys, Value values, const Attention &kind,
                                    const Storage &storage) {
  if (kind.window)
    return {ring("keys", keys, kind.window, storage), ring("values", values, kind.window, storage)};
  mlir::FlatSymbolRefAttr space = rowSpace("tokens", 1);
  return {append("keys", keys, space, storage), append("values", values, space, storage)};
}

RouterOp Llama::route(Scoring scoring, Value logits, Value bias, double scale, bool normalize) {
  int64_t picks =
      config.integer("num_experts_per_tok", {1, std::min(shapes::widthOf(logits), kMostPicks)});
  return make<RouterOp>(tensorOf({kRows, picks}, i32), tensorOf({kRows, picks}, f32), scoring,
                        logits, bias, Value(), llvm::APFloat(float(scale)), normalize);
}

Value Llama::experts(const Name &l, Value x, RouterOp router, Value plus) {
  int64_t inner = config.integer("moe_intermediate_size", kWidths);
  auto routed = [&](const char *name, int64_t outputs, int64_t inputs) {
    return weight(l["experts.{}"][name]["weight"],
                  {shapes::widthOf(router.getLogits()), outputs, inputs}, {0, deviationFor(inputs)},
                  bf16);
  };
  Value gate = routed("gate_proj", inner, width), up = routed("up_proj", inner, width);
  return make<ExpertsOp>(x.getType(), activation(), x, tap("experts", router.getRoutes()),
                         router.getWeights(), gate, up, routed("down_proj", width, inner), plus,
                         mlir::FloatAttr(), mlir::FlatSymbolRefAttr());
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
