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
    int64_t heads;
    /// 0 to see all earlier tokens.
    int64_t window = 0;
    bool normalizesHeads = false;
  };

  virtual Attention attentionOf(int64_t index);
  virtual Value embed(Value table) { return gather(table, tokens); }
  virtual Value block(int64_t index, const Name &l, const Attention &kind, Value h);
  virtual Value attention(int64_t index, const Name &l, const Attention &kind, Value x);
  /// Takes the heads' results, and the input that they came from.
  virtual Value gateHeads(const Name &l, Value o, Value x) { return o; }
  virtual Value feedForward(int64_t index, const Name &l, Value x) {
    return mlp(l, x, config.integer("intermediate_size", kWidths));
  }
  virtual Value head(Value x, Value matrix) { return contract(x, matrix, f32); }

  Value norm(Value x, const Name &name) { return rmsNorm(x, name, epsilon, normOffset); }
  Value project(Value x, const Name &name, int64_t outputs, const char *biasKey, double gain = 1);
  /// Commits `rows` to a ring, or without a window to a cache of all tokens in `space`.
  Value keep(llvm::StringRef name, Value rows, const Attention &kind, mlir::FlatSymbolRefAttr space,
             const Storage &storage = {}) {
    return kind.window ? ring(name, rows, kind.window, storage)
                       : append(name, rows, space, storage);
  }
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
