#include "compiler/models/deepseek/Layers.h"

#include "compiler/import/Formats.h"

namespace tenon::models::deepseek {

Layers::Layers(Import &source, const Sizes &sizes, Release release, int64_t draftRows)
    : Base(source, sizes, draftRows), release(release) {
  inputFormat = kFp8Rows;
}

Value Layers::matrix(const Name &name, llvm::ArrayRef<int64_t> shape, double deviation) {
  return quantizedWeight(name, shape, shape.size() > 2 ? kFp4Rows : kFp8Tiles, deviation);
}

void Layers::embed(Value ids) {
  int64_t n = sizes.stream.vectors;
  startStream(ids);
  std::vector<float> first(n);
  first[0] = 1;
  pre = map(tensorOf({kRows, n}, f32), {constant<float>(n, f32, first)}, algebra::identity);
}

void Layers::block(const Name &l, llvm::function_ref<Value(Value)> attention) {
  sublayer(l, "attn", attention);
  sublayer(l, "ffn", [&](Value x) { return mixture(l["ffn"], x); });
  tap("out", stream);
  tap("pre", pre);
}

/// Reads with the weights that the sublayer before it made, and makes those of the next.
void Layers::sublayer(const Name &l, const std::string &kind, llvm::function_ref<Value(Value)> f) {
  HyperSinkhornOp mix = mixing(l["hc_" + kind]);
  write(tap(kind + "_out", f(tap(kind + "_in", read(pre, l[kind + "_norm"])))), mix);
  pre = mix.getPre();
}

std::pair<Value, Value> Layers::query(const Name &l, Value low, const Rotary &rotary) {
  const auto &a = sizes.attention;
  Value u = norm(low, l["q_norm"]);
  return {u, rope(splitHeads(project(u, l["wq_b"], a.heads * a.headWidth), a.heads), rotary)};
}

Value Layers::windowKey(const Name &l, Value kv, const Rotary &rotary) {
  return rope(norm(kv, l["kv_norm"]), rotary);
}

Value Layers::attendAndProject(const Name &l, Value q, mlir::ValueRange views,
                               const Rotary &rotary) {
  Value o = attendTo(l, q, views, rotary);
  return projectGroups(l, release.quantizesAttentionOutput ? quantize(o, kFp8Rows) : o);
}

} // namespace tenon::models::deepseek
