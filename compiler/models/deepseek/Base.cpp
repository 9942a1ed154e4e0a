#include "compiler/models/deepseek/Base.h"

using llvm::Twine;
using namespace tenon::shapes;

namespace tenon::models::deepseek {

Value Base::project(Value x, const Name &name, int64_t outputs) {
  Value weights = matrix(name, {outputs, widthOf(x)}, deviationFor(widthOf(x)));
  return contract(inputFormat.empty() ? x : quantize(x, inputFormat), weights, bf16);
}

void Base::startStream(Value ids) {
  Value row = gather(weight("embed.weight", {sizes.vocabulary, sizes.width}, {0, 1}, bf16), ids);
  stream = map(tensorOf({kRows, sizes.stream.vectors, sizes.width}, bf16),
               {{row, {loop(0), loop(2)}}}, algebra::identity);
}

Value Base::mixingLogits(const Name &prefix, int64_t count) {
  int64_t inputs = rowSizeOf(stream);
  Value fn = weight(prefix.text + Twine("_fn"), {count, inputs}, {0, deviationFor(inputs)}, f32);
  return make<HyperMixOp>(tensorOf({kRows, count}, f32), stream, fn, real(sizes.epsilon));
}

HyperSinkhornOp Base::mixing(const Name &prefix) {
  int64_t n = sizes.stream.vectors, count = n * (n + 2);
  Value logits = mixingLogits(prefix, count);
  Value scale = weight(prefix.text + Twine("_scale"), 3, {0.5, 0.1}, f32);
  Value base = weight(prefix.text + Twine("_base"), count, {0, 0.5}, f32);
  mlir::Type each = tensorOf({kRows, n}, f32);
  return make<HyperSinkhornOp>(each, each, tensorOf({kRows, n, n}, f32), logits, scale, base,
                               getI64IntegerAttr(sizes.stream.iterations),
                               real(sizes.stream.epsilon));
}

Value Base::read(Value pre, const Name &normName) {
  return norm(make<HyperReadOp>(tensorOf({kRows, sizes.width}, bf16), stream, pre), normName);
}

void Base::write(Value update, HyperSinkhornOp mix) {
  stream = make<HyperWriteOp>(stream.getType(), stream, update, mix.getPost(), mix.getComb());
}

Value Base::groupStart(int64_t ratio) {
  if (ratio == 1)
    return positions;
  return map(positions.getType(), {positions}, [&](Scalar p) { return p - (ratio - 1); });
}

Value Base::indexScores(const Name &l, Value x, Value q, Value keys, mlir::FlatSymbolRefAttr space,
                        Value candidates) {
  Value w = linear(x, l["weights_proj"], sizes.indexer.heads);
  w = map(w.getType(), {w},
          [&](Scalar weight) { return weight / std::sqrt(double(rowSizeOf(q))); });
  return make<IndexScoresOp>(getType<ScoresType>(space, bf16), q, w, keys, candidates);
}

Value Base::attendTo(const Name &l, Value q, mlir::ValueRange views, const Rotary &rotary) {
  Value sink = weight(l["attn_sink"], sizes.attention.heads, {0, 1}, f32);
  Value o = attend(q, views, views, 1 / std::sqrt(double(sizes.attention.headWidth)), sink);
  // Keys serve as values and carry their rotation, so the query's is taken off the result.
  return flatten(rope(o, rotary, positions, /*inverse=*/true));
}

Value Base::projectGroups(const Name &l, Value heads) {
  const auto &a = sizes.attention;
  int64_t groupWidth = widthOf(heads) / a.groups;
  Value woA = matrix(l["wo_a"], {a.groups * a.groupRank, groupWidth},
                     deviationFor(groupWidth, kAttentionGain));
  return project(contract(heads, woA, bf16), l["wo_b"], sizes.width);
}

Value Base::mixture(const Name &l, Value x, Value given) {
  const auto &e = sizes.experts;
  mlir::FloatAttr limit = e.limit > 0 ? real(e.limit) : nullptr;
  Value logits = linear(x, l["gate"], e.count, f32);
  Value gate = project(x, l["shared_experts.w1"], e.width);
  Value up = project(x, l["shared_experts.w3"], e.width);
  auto router = make<RouterOp>(tensorOf({kRows, e.picks}, i32), tensorOf({kRows, e.picks}, f32),
                               Scoring::SqrtSoftplus, logits,
                               given ? Value() : weight(l["gate.bias"], e.count, {0, 0.01}, f32),
                               given, llvm::APFloat(float(e.scale)), e.normalize);
  Value always =
      project(gated(Activation::Silu, gate, up, limit), l["shared_experts.w2"], sizes.width);
  auto routed = [&](const char *name, int64_t outputs, int64_t inputs) {
    return matrix(l["experts.{}"][name], {e.count, outputs, inputs}, deviationFor(inputs));
  };
  return make<ExpertsOp>(
      x.getType(), Activation::Silu, x, tap("experts", router.getRoutes()), router.getWeights(),
      routed("w1", e.width, sizes.width), routed("w3", e.width, sizes.width),
      routed("w2", sizes.width, e.width), always, limit,
      inputFormat.empty() ? nullptr : mlir::SymbolRefAttr::get(useFormat(inputFormat)));
}

} // namespace tenon::models::deepseek
