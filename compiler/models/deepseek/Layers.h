#pragma once

#include "compiler/models/deepseek/Base.h"
#include "compiler/models/deepseek/Release.h"

namespace tenon::models::deepseek {

/// What V4.1's layers and the stages of its draft head have in common.
class Layers : public Base {
public:
  Layers(Import &source, const Sizes &sizes, Release release, int64_t draftRows = 0);

protected:
  Value matrix(const Name &name, llvm::ArrayRef<int64_t> shape, double deviation) override;

  /// Starts the stream, of which the first sublayer reads only the first vector.
  void embed(Value ids);
  /// `attention` is given the layer's normalized input.
  void block(const Name &l, llvm::function_ref<Value(Value)> attention);

  /// The normalized low-rank query, and its rotated heads.
  std::pair<Value, Value> query(const Name &l, Value low, const Rotary &rotary);
  Value windowKey(const Name &l, Value kv, const Rotary &rotary);
  Value attendAndProject(const Name &l, Value q, mlir::ValueRange views, const Rotary &rotary);

  const Release release;
  /// The weights that the next sublayer reads the stream with.
  Value pre;

private:
  void sublayer(const Name &l, const std::string &kind, llvm::function_ref<Value(Value)> f);
};

} // namespace tenon::models::deepseek
