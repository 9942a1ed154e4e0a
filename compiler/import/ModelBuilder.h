// The words that a model family is written in: one call for each equation of its paper.
#pragma once

#include "compiler/import/Rotary.h"
#include "compiler/import/StoredWeight.h"

namespace tenon::models {

using mlir::Value;
using shapes::kRows;

/// A dotted name in the checkpoint: `Name("layers")[3]["attn"]`.
struct Name {
  Name(const llvm::Twine &text) : text(text.str()) {}
  Name(const char *text) : text(text) {}
  Name operator[](const llvm::Twine &part) const { return {text + "." + part}; }
  Name operator[](int64_t number) const { return (*this)[llvm::Twine(number)]; }

  std::string text;
};

/// Attention passes on what all tokens have in common. At full strength, seeded layers would make
/// them ever more alike, and send them all to the same experts.
constexpr double kAttentionGain = 0.5;

/// How a cache is declared, beside its kind.
struct Storage {
  /// Empty to store rows as they are.
  llvm::StringRef format;
  /// Layers other than the current one, which owns the cache.
  std::vector<std::string> readers;
  /// The shape of a row, if not that of the rows committed.
  shapes::Extents row;
};

/// Builds the function of a language model. Activations are bfloat16 unless a call says otherwise.
class ModelBuilder : public algebra::Algebra {
public:
  /// With `draftRows`, it builds a draft of so many tokens for the model that has been built.
  explicit ModelBuilder(Import &source, int64_t draftRows = 0);

protected:
  static std::string layerName(int64_t index) { return "layers." + std::to_string(index); }
  /// Whatever `body` builds belongs to the layer. Its values may be used afterwards.
  void layer(const std::string &name, llvm::function_ref<void()> body);
  /// If taps were asked for, the model also returns `value`, under the current layer's name.
  Value tap(llvm::StringRef name, Value value);
  void output(std::string name, Value value) { outputs.emplace_back(std::move(name), value); }
  void finish(Value logits, int64_t maxContext);
  /// Returns the outputs.
  void finish();

  // Weights and declarations: ModelStorage.cpp.

  /// Whether the checkpoint has a tensor of just this name.
  bool holds(const Name &name) const;
  /// A tensor in whichever float type or format the checkpoint has, rounded to `element`.
  Value weight(const Name &name, llvm::ArrayRef<int64_t> shape, Moments moments,
               mlir::Type element);
  /// The tensors `name.weight` and `name.scale`, which must be in `format`.
  Value quantizedWeight(const Name &name, llvm::ArrayRef<int64_t> shape, llvm::StringRef format,
                        double deviation);
  /// The deviation of a matrix that keeps the size of its input, times `gain`.
  static double deviationFor(int64_t inputs, double gain = 1) {
    return gain / std::sqrt(double(inputs));
  }
  /// One of the named formats.
  FormatOp useFormat(llvm::StringRef name);
  mlir::FlatSymbolRefAttr rowSpace(llvm::StringRef name, int64_t ratio);
  /// These declare a cache of the current layer, commit `rows` to it and return the view.
  Value ring(llvm::StringRef name, Value rows, int64_t window, const Storage &storage = {});
  /// For a draft: rows that are not kept, after those of the layer's ring, if the model has one.
  Value scratch(llvm::StringRef name, Value rows, int64_t window);
  Value append(llvm::StringRef name, Value rows, mlir::FlatSymbolRefAttr space,
               const Storage &storage = {});

  // Equations.

  Value gather(Value table, Value indices);
  Value contract(Value x, Value matrix, mlir::Type element);
  /// `x` times the matrix `name.weight`.
  Value linear(Value x, const Name &name, int64_t outputs, mlir::Type element, double gain = 1);
  Value linear(Value x, const Name &name, int64_t outputs) {
    return linear(x, name, outputs, bf16);
  }
  Value rmsNorm(Value x, const Name &name, double epsilon, double offset = 0);
  /// A norm without a weight.
  Value rmsNorm(Value x, double epsilon);
  Value rope(Value x, const Rotary &rotary, Value at, bool inverse = false);
  Value rope(Value x, const Rotary &rotary) { return rope(x, rotary, positions); }
  /// `x` as it reads back from `format`.
  Value quantize(Value x, llvm::StringRef format);
  Value gated(Activation activation, Value gate, Value up, mlir::FloatAttr limit = {});
  Value attend(Value query, mlir::ValueRange keys, mlir::ValueRange values, double scale,
               Value sink = {});
  Value softcap(Value x, double cap) {
    return map(x.getType(), {x}, [&](Scalar logit) { return tanh(logit / cap) * cap; });
  }
  Value add(Value a, Value b) { return make<mlir::arith::AddFOp>(a, b); }
  Value splitHeads(Value x, int64_t heads) {
    return reshape(x, {kRows, heads, shapes::widthOf(x) / heads});
  }
  Value flatten(Value x) { return reshape(x, {kRows, shapes::rowSizeOf(x)}); }

  /// Creates an op whose location is the current layer's name and its own.
  template <typename Op, typename... Args>
  Op make(Args &&...args) {
    return Op::create(*this, named(Op::getOperationName().split('.').second),
                      std::forward<Args>(args)...);
  }
  mlir::FloatAttr real(double value) { return getF32FloatAttr(float(value)); }

  Import &source;
  const mlir::Type bf16, f32, i32;
  /// What a checkpoint that is yet to be made stores in place of bfloat16.
  mlir::Type releasedType;
  Value tokens, positions;

private:
  ModelBuilder(Import &source, mlir::func::FuncOp model);
  std::string qualified(llvm::StringRef name) const { return (currentLayer + "." + name).str(); }
  mlir::Location named(llvm::StringRef name) {
    return mlir::NameLoc::get(getStringAttr(qualified(name)));
  }
  Value commit(llvm::StringRef name, Value rows, mlir::FlatSymbolRefAttr space, int64_t window,
               const Storage &storage);

  mlir::func::FuncOp model;
  std::string currentLayer = "model";
  llvm::SmallVector<std::pair<std::string, Value>> outputs;
};

} // namespace tenon::models
