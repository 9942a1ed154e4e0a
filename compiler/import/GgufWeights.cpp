// The names and types that a GGUF file gives to the Hub's tensors.
#include "compiler/import/Formats.h"
#include "compiler/import/GgufModel.h"
#include "compiler/import/StoredWeight.h"
#include "runtime/Error.h"
#include "runtime/checkpoint/Checkpoint.h"

using namespace mlir;

namespace tenon::models {
namespace {

using enum fb::Element;

struct GgufName {
  GgufName(StringRef name, bool isGemma) {
    static const llvm::StringMap<StringRef> kModules = {
        {"embed_tokens", "token_embd"},
        {"norm", "output_norm"},
        {"lm_head", "output"},
        {"embed_tokens_per_layer", "per_layer_token_embd"},
        {"per_layer_model_projection", "per_layer_model_proj"},
        {"per_layer_projection_norm", "per_layer_proj_norm"},
        {"input_layernorm", "attn_norm"},
        {"self_attn.q_proj", "attn_q"},
        {"self_attn.k_proj", "attn_k"},
        {"self_attn.v_proj", "attn_v"},
        {"self_attn.o_proj", "attn_output"},
        {"self_attn.g_proj", "attn_gate"},
        {"self_attn.q_norm", "attn_q_norm"},
        {"self_attn.k_norm", "attn_k_norm"},
        {"pre_feedforward_layernorm", "ffn_norm"},
        {"post_feedforward_layernorm", "post_ffw_norm"},
        {"mlp.gate_proj", "ffn_gate"},
        {"mlp.up_proj", "ffn_up"},
        {"mlp.down_proj", "ffn_down"},
        {"mlp.gate", "ffn_gate_inp"},
        {"mlp.experts.e_score_correction_bias", "exp_probs_b"},
        {"mlp.experts.{}.gate_proj", "ffn_gate_exps"},
        {"mlp.experts.{}.up_proj", "ffn_up_exps"},
        {"mlp.experts.{}.down_proj", "ffn_down_exps"},
        {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
        {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
        {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
        {"per_layer_input_gate", "inp_gate"},
        {"per_layer_projection", "proj"},
        {"post_per_layer_input_norm", "post_norm"},
        {"layer_scalar", "layer_output_scale"},
        {"rope_freqs", "rope_freqs"}};
    StringRef rest = name;
    for (StringRef prefix : {"model.", "language_model.", "model."})
      rest.consume_front(prefix);
    if (rest.consume_front("layers.") && !rest.consumeInteger(10, layer))
      rest.consume_front(".");
    StringRef suffix = rest.ends_with("bias") ? ".bias" : ".weight";
    rest.consume_back(suffix);
    module = kModules.lookup(rest);
    if (rest == "post_attention_layernorm")
      module = isGemma ? "post_attention_norm" : "ffn_norm";
    if (module.empty())
      fail("GGUF has no name for the tensor '{}'", name.str());
    text = (layer < 0 ? "" : std::format("blk.{}.", layer)) + (module + suffix).str();
  }

  int64_t layer = -1;
  StringRef module;
  std::string text;
};

/// The type that llama.cpp's quantizer gives a tensor, as far as its size and speed go.
fb::Element plannedType(const Import &source, const GgufName &name, const Shape &shape) {
  if (shape.size() == 1 || name.module == "ffn_gate_inp")
    return F32;
  StringRef mix = source.mix;
  bool medium = mix.consume_back("_m");
  fb::Element type = findElement(mix.upper()).value_or(F16);
  int64_t layers = source.config.textModel().integer("num_hidden_layers", kLayerCounts);
  bool matters =
      name.layer < layers / 8 || name.layer >= 7 * layers / 8 || (name.layer - layers / 8) % 3 == 2;
  if (medium && (name.module == "output" || (name.module == "token_embd" && source.tied) ||
                 (matters && (name.module == "attn_v" || name.module.starts_with("ffn_down")))))
    type = Q6_K;
  if (shape.back() % unitValues(type) != 0)
    type = type == Q6_K ? Q8_0 : Q5_0;
  return shape.back() % unitValues(type) == 0 ? type : F16;
}

} // namespace

const std::vector<std::string> &ggufMixes() {
  static const std::vector<std::string> mixes = {"q4_0", "q5_0", "q8_0",   "q2_k",   "q3_k", "q4_k",
                                                 "q5_k", "q6_k", "q4_k_m", "q5_k_m", "f16"};
  return mixes;
}

StoredWeight findInGguf(const Import &source, const StoredWeight::Tensor &wanted) {
  GgufName name(wanted.name, source.config.text("model_type").starts_with("gemma"));
  StoredWeight::Tensor tensor = wanted;
  tensor.name = name.text;
  if (!source.checkpoint) {
    tensor.element = plannedType(source, name, tensor.shape);
  } else if (const StoredTensor *stored = source.checkpoint->find(name.text)) {
    std::optional<fb::Element> element = findElement(stored->type.dtype);
    if (!element || (!isPlainFloat(element) && unitValues(*element) == 1))
      fail("tensor '{}' in '{}' is {}, which is not supported. The supported types are F32, F16, "
           "BF16, Q4_0, Q5_0, Q8_0 and Q2_K to Q6_K.",
           name.text, source.artifact.weights_path, stored->type.dtype);
    tensor.element = *element;
  }
  if (isPlainFloat(tensor.element))
    return {{tensor}};
  return {{tensor}, ggufFormat(ModuleOp(source.module).getContext(), tensor.element)};
}

} // namespace tenon::models
