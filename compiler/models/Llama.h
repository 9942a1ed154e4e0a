#pragma once

#include "compiler/import/ModelBuilder.h"

namespace tenon::models {

/// Llama, and the baseline from which other dense models are written as differences.
class Llama : public ModelBuilder {
public:
  Llama(Import &source, const Config &config);
  Llama(const Llama &) = delete;
  Llama &operator=(const Llama &) = delete;
  virtual ~Llama() = default;

  void build();

protected:
  /// What may differ from one layer's attention to the next.
  struct Attention {
    Rotary rotary;
    double scale;
    int64_t heads, kvHeads, headWidth;
    /// 0 to see all earlier tokens.
    int64_t window = 0;
    bool normalizesHeads = false;
  };

  virtual Attention attentionOf(int64_t) { return attentionWith({}, headWidth); }
  /// With the rotation that `keys` name, and all else as in Llama.
  Attention attentionWith(const RotaryKeys &keys, int64_t channels) const;
  virtual Value embed(Value table) { return gather(table, tokens); }
  virtual Value block(int64_t index, const Name &l, const Attention &kind, Value h);
  /// The views of the keys and the values that a layer attends to.
  virtual std::pair<Value, Value> remember(int64_t index, const Name &l, const Attention &kind,
                                           Value x);
  /// Takes the heads' results, and the input that they came from.
  virtual Value gateHeads(const Name &l, Value o, Value x) { return o; }
  virtual Value feedForward(int64_t index, const Name &l, Value x) {
    return mlp(l, x, config.integer("intermediate_size", kWidths));
  }
  virtual Value head(Value x, Value matrix) { return contract(x, matrix, f32); }

  Value norm(Value x, const Name &name) { return rmsNorm(x, name, epsilon, normOffset); }
  Value project(Value x, const Name &name, int64_t outputs, const char *biasKey, double gain = 1);
  Value attention(int64_t index, const Name &l, const Attention &kind, Value x);
  Value projectHeads(Value x, const Name &name, int64_t count, const Attention &kind) {
    return splitHeads(project(x, name, count * kind.headWidth, "attention_bias"), count);
  }
  /// Normalizes and turns queries or keys.
  Value prepare(Value x, const Name &normName, const Attention &kind) {
    return rope(kind.normalizesHeads ? norm(x, normName) : x, kind.rotary);
  }
  /// Commits to rings, or without a window to caches of all tokens.
  std::pair<Value, Value> keep(Value keys, Value values, const Attention &kind,
                               const Storage &storage = {});
  /// The sum of the experts that `router` picks, and then of `plus`.
  Value experts(const Name &l, Value x, RouterOp router, Value plus = {});
  RouterOp route(Scoring scoring, Value logits, Value bias, double scale, bool normalize);
  Activation activation() const;
  Value mlp(const Name &l, Value x, int64_t inner);
  /// Whether `layer_types` gives the layer a window, or `otherwise` if there is no such list.
  bool slides(int64_t index, llvm::function_ref<bool()> otherwise) const;

  const Config config;
  const int64_t layers, width, heads, headWidth;
  const double epsilon;
  double normOffset = 0;
  const char *activationKey = "hidden_act";
  Name body = "model", headName = "lm_head";
};

} // namespace tenon::models
