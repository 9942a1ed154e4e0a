// Gemma 4: Gemma 3 whose last layers read earlier ones' caches, with an embedding for each layer.
#include "compiler/models/Families.h"
#include "compiler/models/Gemma3.h"

#include <llvm/ADT/StringExtras.h>

#include <map>

namespace tenon::models {
namespace {

constexpr std::string_view kDefaults = R"({
  "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
  "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131072,
  "sliding_window": 512, "tie_word_embeddings": true, "vocab_size_per_layer_input": 262144,
  "hidden_size_per_layer_input": 256, "num_kv_shared_layers": 0, "use_double_wide_mlp": false,
  "attention_k_eq_v": false, "rope_parameters": {"sliding_attention": {"rope_theta": 10000},
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25,
                       "rope_theta": 1000000}}
})";

class Gemma4 : public Gemma3 {
public:
  explicit Gemma4(Import &source)
      : Gemma3(source, kDefaults),
        owners(layers - config.integer("num_kv_shared_layers", {0, layers - 1})),
        ownWidth(config.integer("hidden_size_per_layer_input", {0, kWidths.most / layers})) {
    config.allowOnly(R"({"enable_moe_block": false, "rope_scaling": null, "mlp_bias": false})");
    normOffset = 0;
    if (!source.checkpoint && source.config.has("text_config"))
      body = "model.language_model", headName = "lm_head";
    for (int64_t i = 0; i < owners; ++i)
      lastOwner[isLocal(i)] = i;
    for (int64_t i = owners; i < layers; ++i)
      if (!lastOwner.contains(isLocal(i)))
        config.refuse("num_kv_shared_layers", "leaves a kind of layer with no cache to read");
  }

private:
  struct Heads {
    int64_t width, kvCount;
  };

  bool isLocal(int64_t index) const {
    return index + 1 < layers && slides(index, [&] { return (index + 1) % 6 != 0; });
  }
  bool valuesAreKeys(int64_t index) const {
    return !isLocal(index) && config.flag("attention_k_eq_v");
  }

  Heads headsOf(int64_t index) const {
    constexpr std::string_view kCount = "num_key_value_heads",
                               kGlobal = "num_global_key_value_heads";
    Heads own{headWidth, config.integer(kCount, kHeadCounts)};
    if (!config.has("per_layer_config") && !isLocal(index)) {
      own.width = config.integer("global_head_dim", kHeadWidths);
      if (valuesAreKeys(index) && config.has(kGlobal))
        own.kvCount = config.integer(kGlobal, kHeadCounts);
    }
    Config all = config["per_layer_config"];
    for (const std::string &name : all.keys()) {
      int64_t number = 0;
      if (!llvm::to_integer(name, number, 10))
        all.refuse(name, "its key must be the number of a layer");
      if (number != index)
        continue;
      Config overrides = all[name];
      for (const std::string &key : overrides.keys()) {
        if (key == "head_dim")
          own.width = overrides.integer(key, kHeadWidths);
        else if (key == kCount)
          own.kvCount = overrides.integer(key, kHeadCounts);
        else
          overrides.refuse(key, "that cannot differ by layer");
      }
    }
    return own;
  }

  Value embed(Value table) override {
    Value h = Gemma3::embed(table);
    if (ownWidth == 0)
      return h;
    int64_t rows = config.integer("vocab_size_per_layer_input",
                                  {shapes::shapeOf(table)[0], kVocabularies.most});
    Value looked = gather(weight(body["embed_tokens_per_layer.weight"], {rows, layers * ownWidth},
                                 {0, deviationFor(ownWidth)}, bf16),
                          tokens);
    Value projected = linear(h, body["per_layer_model_projection"], layers * ownWidth);
    auto times = [&](Value x, double factor) {
      return map(x.getType(), {x}, [&](Scalar value) { return value * factor; });
    };
    projected = norm(splitHeads(times(projected, 1 / std::sqrt(double(width))), layers),
                     body["per_layer_projection_norm"]);
    ownInputs =
        times(add(projected, splitHeads(scaled(looked, std::sqrt(double(ownWidth))), layers)),
              std::sqrt(0.5));
    return h;
  }

  Attention attentionOf(int64_t index) override {
    Heads own = headsOf(index);
    if (index >= owners)
      own.kvCount = headsOf(lastOwner[isLocal(index)]).kvCount;
    if (index >= owners && own.width != headsOf(lastOwner[isLocal(index)]).width)
      config.refuse("per_layer_config", "a layer's heads must be as wide as those that it reads");
    Attention kind =
        attentionWith({isLocal(index) ? "sliding_attention" : "full_attention"}, own.width);
    kind.scale = 1;
    kind.kvHeads = own.kvCount;
    kind.window = isLocal(index) ? config.integer("sliding_window", kLengths) : 0;
    kind.normalizesHeads = true;
    return kind;
  }

  std::pair<Value, Value> remember(int64_t index, const Name &l, const Attention &kind,
                                   Value x) override {
    if (index >= owners)
      return views[isLocal(index)];
    Value k = projectHeads(x, l["k_proj"], kind.kvHeads, kind);
    Value v = rmsNorm(valuesAreKeys(index) ? k : projectHeads(x, l["v_proj"], kind.kvHeads, kind),
                      epsilon);
    Storage storage;
    for (int64_t i = owners; i < layers; ++i)
      if (lastOwner[isLocal(i)] == index)
        storage.readers.push_back(layerName(i));
    return views[isLocal(index)] = keep(prepare(k, l["k_norm"], kind), v, kind, storage);
  }

  Value feedForward(int64_t index, const Name &l, Value x) override {
    int64_t times = index >= owners && config.flag("use_double_wide_mlp") ? 2 : 1;
    return mlp(l, x, times * config.integer("intermediate_size", {1, kWidths.most / times}));
  }

  Value block(int64_t index, const Name &l, const Attention &kind, Value h) override {
    h = Gemma3::block(index, l, kind, h);
    if (ownWidth > 0) {
      Value gate = linear(h, l["per_layer_input_gate"], ownWidth);
      Value mixed = gated(activation(), gate, flatten(slice(ownInputs, 1, index, 1)));
      h = add(
          h, norm(linear(mixed, l["per_layer_projection"], width), l["post_per_layer_input_norm"]));
    }
    return map(h.getType(), {h, {weight(l["layer_scalar"], 1, {0.8, 0.05}, bf16), {fixed(0)}}},
               [](Scalar x, Scalar factor) { return x * factor; });
  }

  /// The layers before this one have caches of their own.
  const int64_t owners, ownWidth;
  Value ownInputs;
  /// By whether a layer is local.
  std::map<bool, int64_t> lastOwner;
  std::map<bool, std::pair<Value, Value>> views;
};

} // namespace

Family gemma4() {
  return {{"gemma4", "gemma4_text"}, [](Import &source) { Gemma4(source).build(); }};
}

} // namespace tenon::models
