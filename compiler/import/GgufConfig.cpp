#include "compiler/import/Config.h"
#include "compiler/import/GgufModel.h"
#include "runtime/checkpoint/Gguf.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <format>

using nlohmann::json;

namespace tenon::models {
namespace {

/// Turns the keys of one architecture into a config, and knows which it has not used.
class Translator {
public:
  Translator(const Checkpoint &checkpoint, const std::string &architecture, const std::string &file)
      : checkpoint(checkpoint), own(ownKeys(*checkpoint.ggufMetadata(), architecture)),
        keys(Config(dumpAnyText({{architecture, own}}), file)[architecture]),
        layers(keys.integer("block_count", kLayerCounts)) {}

  void common();
  void experts();
  void gemma3();
  void gemma4();
  void laguna();

  /// Takes the sizes that are the same in all layers, and refuses what is left of the text model.
  void finish() {
    if (own.contains("attention.head_count"))
      forAllLayers("attention.head_count");
    if (own.contains("attention.head_count_kv"))
      config["num_key_value_heads"] = forAllLayers("attention.head_count_kv");
    if (own.contains("feed_forward_length"))
      config["intermediate_size"] = forAllLayers("feed_forward_length");
    for (const auto &[key, value] : own.items())
      if (value != 0 &&
          !llvm::is_contained({"mm", "vision", "audio"}, llvm::StringRef(key).split('.').first))
        keys.refuse(key, "that key is not supported");
  }

  json config = json::object();

private:
  static json ownKeys(const json &metadata, const std::string &architecture) {
    json own = json::object();
    for (const auto &[key, value] : metadata.items())
      if (key.starts_with(architecture + "."))
        own[key.substr(architecture.size() + 1)] = value;
    return own;
  }

  /// Null if it is absent.
  json take(const std::string &key) {
    json value = own.value(key, json());
    own.erase(key);
    return value;
  }
  /// For a key whose value must be one that is already known.
  void expect(const std::string &key, const json &value) {
    if (json found = take(key); !found.is_null() && found != value)
      keys.refuse(key, "only " + value.dump() + " is supported");
  }
  /// A number for each layer, though the file may have one for all.
  std::vector<int64_t> byLayer(const std::string &key) {
    std::vector<int64_t> values = keys.integers(key, kWidths);
    if (values.size() != 1 && std::ssize(values) != layers)
      keys.refuse(key, "must be one number, or one for each layer");
    take(key);
    values.resize(layers, values[0]);
    return values;
  }
  int64_t forAllLayers(const std::string &key) {
    std::vector<int64_t> values = byLayer(key);
    if (std::ranges::count(values, values[0]) != layers)
      keys.refuse(key, "that cannot differ by layer");
    return values[0];
  }
  int64_t extent(const std::string &tensor, size_t axis) const {
    const StoredTensor *found = checkpoint.find(tensor);
    return found && axis < found->type.shape.size() ? found->type.shape[axis] : 0;
  }

  json rotary(const std::string &suffix, int64_t headWidth);
  void windows(int64_t period, bool globalFirst, int64_t headWidth);

  const Checkpoint &checkpoint;
  json own;
  Config keys;
  int64_t layers;
};

json Translator::rotary(const std::string &suffix, int64_t headWidth) {
  json base = take("rope.freq_base" + suffix);
  json parameters = {{"rope_theta", base.is_null() ? json(10000) : base}};
  // A little over, so that rounding down gives the count again.
  if (std::string key = "rope.dimension_count" + suffix; !take(key).is_null())
    parameters["partial_rotary_factor"] =
        std::nextafter(double(keys.integer(key, kHeadWidths)) / double(headWidth), 1);
  return parameters;
}

void Translator::common() {
  config["num_hidden_layers"] = take("block_count");
  config["hidden_size"] = take("embedding_length");
  config["max_position_embeddings"] = take("context_length");
  config["rms_norm_eps"] = take("attention.layer_norm_rms_epsilon");
  std::vector<int64_t> heads = keys.integers("attention.head_count", kHeadCounts);
  if (heads.empty())
    keys.refuse("attention.head_count", "the model needs it");
  config["num_attention_heads"] = heads[0];
  int64_t headWidth =
      take("attention.key_length").is_null()
          ? std::max<int64_t>(keys.integer("embedding_length", kWidths) / heads[0], 1)
          : keys.integer("attention.key_length", kHeadWidths);
  config["head_dim"] = headWidth;
  expect("attention.value_length", headWidth);
  expect("attention.causal", true);
  for (const char *key : {"vocab_size", "rope.scaling.finetuned"})
    take(key);
  config["vocab_size"] = checkpoint.find("token_embd.weight") ? extent("token_embd.weight", 0) : 1;
  config["tie_word_embeddings"] = !checkpoint.find("output.weight");
  config["attention_bias"] = checkpoint.find("blk.0.attn_q.bias") != nullptr;
  config["mlp_bias"] = checkpoint.find("blk.0.ffn_up.bias") != nullptr;
  config["eos_token_id"] = endTokensOfGguf(*checkpoint.ggufMetadata());

  json &global = config["rope_parameters"]["full_attention"] = rotary("", headWidth);
  json kind = take("rope.scaling.type");
  global["factor"] = take("rope.scaling.factor");
  global["rope_type"] = kind == "none" || global["factor"].is_null() ? json("default")
                        : kind.is_null()                             ? json("linear")
                                                                     : kind;
  global["original_max_position_embeddings"] = take("rope.scaling.original_context_length");
  // llama.cpp derives this from the factor. Released files say 1 where their models mean that.
  take("rope.scaling.yarn_attn_factor");
  global["beta_fast"] = take("rope.scaling.yarn_beta_fast");
  global["beta_slow"] = take("rope.scaling.yarn_beta_slow");
  expect("rope.scaling.attn_factor", 1);
}

void Translator::windows(int64_t period, bool globalFirst, int64_t headWidth) {
  constexpr const char *kPattern = "attention.sliding_window_pattern";
  json window = take("attention.sliding_window"), pattern = take(kPattern);
  if (pattern.is_array() && std::ssize(pattern) != layers)
    keys.refuse(kPattern, "needs an entry for each layer");
  if (!pattern.is_null() && !pattern.is_array())
    period = keys.integer(kPattern, kLayerCounts);
  for (int64_t i = 0; i < layers; ++i) {
    bool slides = pattern.is_array() ? pattern[i] == true || pattern[i] == 1
                                     : (globalFirst ? i : i + 1) % period != 0;
    config["layer_types"].push_back(slides && window > 0 ? "sliding_attention" : "full_attention");
  }
  config["sliding_window"] = window;
  config["rope_parameters"]["sliding_attention"] = rotary("_swa", headWidth);
}

void Translator::experts() {
  config["num_experts"] = take("expert_count");
  config["num_experts_per_tok"] = take("expert_used_count");
  config["moe_intermediate_size"] = take("expert_feed_forward_length");
  config["norm_topk_prob"] = true;
}

void Translator::gemma3() {
  windows(6, false, config["head_dim"]);
  if (json cap = take("final_logit_softcapping"); cap != 0)
    config["final_logit_softcapping"] = cap;
  // The file does not say. Of the released sizes, only the one with 62 layers differs.
  config["query_pre_attn_scalar"] = layers == 62
                                        ? json(keys.integer("embedding_length", kWidths) /
                                               config["num_attention_heads"].get<int64_t>())
                                        : config["head_dim"];
}

void Translator::gemma4() {
  json global = config["head_dim"];
  config["head_dim"] = keys.integer("attention.key_length_swa", kHeadWidths);
  expect("attention.value_length_swa", take("attention.key_length_swa"));
  gemma3();
  config["num_kv_shared_layers"] = take("attention.shared_kv_layers");
  config["hidden_size_per_layer_input"] = take("embedding_length_per_layer_input");
  config["vocab_size_per_layer_input"] = extent("per_layer_token_embd.weight", 0);
  std::vector<int64_t> widths = byLayer("feed_forward_length");
  config["intermediate_size"] = widths.front();
  config["use_double_wide_mlp"] = widths.back() != widths.front();
  std::vector<int64_t> kvHeads = byLayer("attention.head_count_kv");
  for (int64_t i = layers - 1; i >= 0; --i) {
    bool isGlobal = config["layer_types"][i] == "full_attention";
    config["per_layer_config"][std::to_string(i)] = {
        {"head_dim", isGlobal ? global : config["head_dim"]}, {"num_key_value_heads", kvHeads[i]}};
    if (isGlobal)
      config["attention_k_eq_v"] = !checkpoint.find(std::format("blk.{}.attn_v.weight", i));
  }
}

void Translator::laguna() {
  own.emplace("rope.freq_base_swa", config["rope_parameters"]["full_attention"]["rope_theta"]);
  windows(4, true, config["head_dim"]);
  experts();
  std::vector<int64_t> heads = byLayer("attention.head_count");
  config["num_attention_heads_per_layer"] = heads;
  config["gating"] = extent("blk.0.attn_gate.weight", 0) > heads[0] ? "per-element" : "per-head";
  config["shared_expert_intermediate_size"] = take("expert_shared_feed_forward_length");
  config["moe_routed_scaling_factor"] = take("expert_weights_scale");
  constexpr int kSigmoid = 2;
  expect("expert_gating_func", kSigmoid);
  expect("expert_weights_norm", true);
  expect("expert_shared_count", 1);
  int64_t dense = keys.integer("leading_dense_block_count", {0, layers});
  take("leading_dense_block_count");
  for (int64_t i = 0; i < layers; ++i)
    config["mlp_layer_types"].push_back(i < dense ? "dense" : "sparse");
}

} // namespace

std::string configOfGguf(const Checkpoint &checkpoint, const std::string &file) {
  const json &metadata = *checkpoint.ggufMetadata();
  if (json given = metadata.value(kGgufConfigKey, json()); given.is_string())
    return given;
  struct Architecture {
    const char *modelType;
    void (Translator::*rest)();
  };
  constexpr const char *kKey = "general.architecture";
  Config general(dumpAnyText({{kKey, metadata.value(kKey, json())}}), file);
  auto [modelType, rest] =
      general.choose<Architecture>(kKey, {{"llama", {"llama", nullptr}},
                                          {"qwen3", {"qwen3", nullptr}},
                                          {"qwen3moe", {"qwen3_moe", &Translator::experts}},
                                          {"gemma3", {"gemma3_text", &Translator::gemma3}},
                                          {"gemma4", {"gemma4_text", &Translator::gemma4}},
                                          {"laguna", {"laguna", &Translator::laguna}}});
  Translator translator(checkpoint, general.text(kKey), file);
  translator.config["model_type"] = modelType;
  translator.common();
  if (rest)
    (translator.*rest)();
  translator.finish();
  return dumpAnyText(translator.config);
}

} // namespace tenon::models
