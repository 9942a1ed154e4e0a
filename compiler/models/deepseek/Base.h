#pragma once

#include "compiler/import/ModelBuilder.h"
#include "compiler/models/deepseek/Sizes.h"

namespace tenon::models::deepseek {

/// What DeepSeek-V4 and V4.1 have in common: a stream of several vectors, heads that share one row
/// as key and value, an indexer, and the mixture of experts.
class Base : public ModelBuilder {
public:
  Base(Import &source, Sizes sizes, int64_t draftRows = 0)
      : ModelBuilder(source, draftRows), sizes(std::move(sizes)) {}
  Base(const Base &) = delete;
  Base &operator=(const Base &) = delete;
  virtual ~Base() = default;

protected:
  /// A matrix that the release has quantized. With three axes it is that of the routed experts.
  virtual Value matrix(const Name &name, llvm::ArrayRef<int64_t> shape, double deviation) = 0;
  Value project(Value x, const Name &name, int64_t outputs);
  Value norm(Value x, const Name &name) { return rmsNorm(x, name, sizes.epsilon); }

  void startStream(Value ids);
  /// The weights that read, write and mix the stream, from the tensors `prefix_*`.
  HyperSinkhornOp mixing(const Name &prefix);
  /// `count` logits of such weights.
  Value mixingLogits(const Name &prefix, int64_t count);
  Value read(Value pre, const Name &normName);
  void write(Value update, HyperSinkhornOp mix);

  /// Where the entry of the group that ends at each row stands: at the group's first token.
  Value groupStart(int64_t ratio);
  /// The scores of `keys` for the rotated queries `q`.
  Value indexScores(const Name &l, Value x, Value q, Value keys, mlir::FlatSymbolRefAttr space,
                    Value candidates = {});
  /// Attends, and gives the heads side by side.
  Value attendTo(const Name &l, Value q, mlir::ValueRange views, const Rotary &rotary);
  Value projectGroups(const Name &l, Value heads);
  /// The routes are `given`, or else chosen.
  Value mixture(const Name &l, Value x, Value given = {});

  const Sizes sizes;
  /// The format that the inputs of quantized matrices go through, if any.
  llvm::StringRef inputFormat;
  /// Each token's vectors.
  Value stream;
};

} // namespace tenon::models::deepseek
