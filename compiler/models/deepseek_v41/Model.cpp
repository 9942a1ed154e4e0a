// DeepSeek-V4.1, without its draft head and its vision tower.
#include "compiler/import/Formats.h"
#include "compiler/import/ModelBuilder.h"
#include "compiler/models/Families.h"
#include "compiler/models/deepseek_v41/Release.h"
#include "compiler/models/deepseek_v41/Settings.h"

using namespace tenon::shapes;

namespace tenon::models::deepseek {
namespace {

class Model : public ModelBuilder {
public:
  explicit Model(Import &source)
      : ModelBuilder(source), c(source.config), release(identifyRelease(source)) {}

  void build() {
    layer("embed", [&] { embed(); });
    for (int64_t i = 0; i < std::ssize(c.layers); ++i)
      layer(layerName(i), [&] { block(i); });
    finish(linear(read("norm"), "head", c.vocabulary, f32), c.maxContext);
  }

private:
  void embed() {
    int64_t n = c.stream.vectors;
    Value row = gather(weight("embed.weight", {c.vocabulary, c.width}, {0, 1}, bf16), tokens);
    stream =
        map(tensorOf({kRows, n, c.width}, bf16), {{row, {loop(0), loop(2)}}}, algebra::identity);
    std::vector<float> first(n);
    first[0] = 1;
    pre = map(tensorOf({kRows, n}, f32), {constant<float>(n, f32, first)}, algebra::identity);

    std::vector<std::string> readers =
        layersWhere([&](int64_t l) { return c.layers[l].engram.has_value(); });
    if (readers.empty())
      return;
    std::vector<int32_t> ids = compressedIds(source, c);
    padId = ids[c.engram.padToken];
    Value compressed = gather(constant<int32_t>(c.vocabulary, i32, ids), tokens);
    recentIds = ring("ids", compressed, c.engram.longest, {.readers = readers});
  }

  void block(int64_t i) {
    Name l = Name("layers")[i];
    if (const std::optional<EngramTable> &table = c.layers[i].engram)
      stream = tap("engram_out", engram(l["engram"], *table));
    sublayer(l, "attn", [&](Value x) { return attention(l["attn"], i, x); });
    sublayer(l, "ffn", [&](Value x) { return mixture(l["ffn"], x); });
    tap("out", stream);
    tap("pre", pre);
  }

  Value read(const Name &name) {
    return norm(make<HyperReadOp>(tensorOf({kRows, c.width}, bf16), stream, pre), name);
  }

  /// Reads with the weights that the sublayer before it made, and makes those of the next.
  void sublayer(const Name &l, const std::string &kind, llvm::function_ref<Value(Value)> f) {
    int64_t n = c.stream.vectors;
    int64_t count = n * (n + 2);
    Value fn =
        weight(l["hc_" + kind + "_fn"], {count, n * c.width}, {0, deviationFor(n * c.width)}, f32);
    Value scale = weight(l["hc_" + kind + "_scale"], 3, {0.5, 0.1}, f32);
    Value base = weight(l["hc_" + kind + "_base"], count, {0, 0.5}, f32);
    Value logits = make<HyperMixOp>(tensorOf({kRows, count}, f32), stream, fn, real(c.epsilon));
    auto mix = make<HyperSinkhornOp>(pre.getType(), pre.getType(), tensorOf({kRows, n, n}, f32),
                                     logits, scale, base, getI64IntegerAttr(c.stream.iterations),
                                     real(c.stream.epsilon));
    Value y = tap(kind + "_out", f(tap(kind + "_in", read(l[kind + "_norm"]))));
    stream = make<HyperWriteOp>(stream.getType(), stream, y, mix.getPost(), mix.getComb());
    pre = mix.getPre();
  }

  /// One softmax over the layer's own window and the best entries of a shared history.
  Value attention(const Name &l, int64_t i, Value x) {
    const LayerPlan &plan = c.layers[i];
    const auto &a = c.attention;
    const Rotary &rotary = plan.ratio > 0 ? a.stretched : a.plain;
    Value low = qlinear(x, l["wq_a"], a.queryRank);
    Value kv = qlinear(x, l["wkv"], a.headWidth);
    Value u = norm(low, l["q_norm"]);
    Value q = rope(splitHeads(qlinear(u, l["wq_b"], a.heads * a.headWidth), a.heads), rotary);
    llvm::SmallVector<Value> views{ring("window", rope(norm(kv, l["kv_norm"]), rotary), a.window,
                                        {.format = kFp8Rows, .row = {1, a.headWidth}})};
    if (plan.owner == i)
      keepEntries(l, i, x);
    if (plan.selector == i)
      selectEntries(l["indexer"], i, x, u);
    if (plan.ratio > 0)
      views.push_back(make<SelectOp>(shared.entries.getType(), shared.entries, shared.selection));

    Value sink = weight(l["attn_sink"], a.heads, {0, 1}, f32);
    Value o = attend(q, views, views, 1 / std::sqrt(double(a.headWidth)), sink);
    // Keys serve as values and carry their rotation, so the query's is taken off the result.
    o = flatten(rope(o, rotary, positions, /*inverse=*/true));
    int64_t groupWidth = widthOf(o) / a.groups;
    Value woA = quantizedWeight(l["wo_a"], {a.groups * a.groupRank, groupWidth}, kFp8Tiles,
                                deviationFor(groupWidth, kAttentionGain));
    Value t = contract(release.quantizesAttentionOutput ? quantize(o, kFp8Rows) : o, woA, bf16);
    return qlinear(t, l["wo_b"], c.width);
  }

  /// The latent of the group that ends at each row.
  Value compress(const Name &l, int64_t ratio, Value x) {
    int64_t width = c.attention.headWidth;
    if (ratio == 1)
      return norm(linear(x, l["wkv"], width), l["norm"]);
    Value values = ring("group_values", linear(x, l["wkv"], width, f32), ratio);
    Value gates = ring("group_gates", linear(x, l["wgate"], width, f32), ratio);
    return norm(make<CompressOp>(tensorOf({kRows, width}, bf16), values, gates), l["norm"]);
  }

  void keepEntries(const Name &l, int64_t i, Value x) {
    int64_t ratio = c.layers[i].ratio;
    Value latent = compress(l["compressor"], ratio, x);
    Value key = norm(linear(latent, l["indexer.wk"], c.indexer.headWidth), l["indexer.k_norm"]);
    // An entry stands at the position of its group's first token.
    Value start = ratio == 1 ? positions : map(positions.getType(), {positions}, [&](Scalar p) {
      return p - (ratio - 1);
    });
    auto sharesEntries = [&](int64_t other) { return other > i && c.layers[other].owner == i; };
    auto sharesKeys = [&](int64_t other) {
      return sharesEntries(other) && c.layers[other].selector == other;
    };
    shared = {rowSpace("groups", ratio)};
    shared.entries = append("entries", rope(latent, c.attention.stretched, start), shared.space,
                            {kFp4FineRows, layersWhere(sharesEntries), {1, widthOf(latent)}});
    shared.keys = append("index_keys", rope(key, indexRotary(), start), shared.space,
                         {kFp4Rows, layersWhere(sharesKeys)});
  }

  void selectEntries(const Name &l, int64_t i, Value x, Value u) {
    const auto &index = c.indexer;
    Value q = splitHeads(qlinear(u, l["wq_b"], index.heads * index.headWidth), index.heads);
    q = quantize(rope(q, indexRotary()), kFp4Rows);
    Value w = linear(x, l["weights_proj"], index.heads);
    w = map(w.getType(), {w},
            [&](Scalar weight) { return weight / std::sqrt(double(rowSizeOf(q))); });
    Value scores = make<IndexScoresOp>(getType<ScoresType>(shared.space, bf16), q, w, shared.keys,
                                       shared.candidates);
    shared.selection =
        tap("selected", make<TopKOp>(getType<SelectionType>(shared.space, index.topK, 1), scores));
    if (i == index.candidateSource) {
      auto blocks = getType<SelectionType>(shared.space, index.candidateBlocks, index.blockSize);
      shared.candidates =
          tap("candidate_blocks", make<TopKOp>(blocks, scores, /*keep_newest=*/true));
    }
  }

  Value mixture(const Name &l, Value x) {
    const auto &e = c.experts;
    mlir::FloatAttr limit = e.limit > 0 ? real(e.limit) : nullptr;
    Value logits = linear(x, l["gate"], e.count, f32);
    Value gate = qlinear(x, l["shared_experts.w1"], e.width);
    Value up = qlinear(x, l["shared_experts.w3"], e.width);
    auto router = make<RouterOp>(tensorOf({kRows, e.picks}, i32), tensorOf({kRows, e.picks}, f32),
                                 Scoring::SqrtSoftplus, logits,
                                 weight(l["gate.bias"], e.count, {0, 0.01}, f32),
                                 llvm::APFloat(float(e.scale)), e.normalize);
    Value always =
        qlinear(gated(Activation::Silu, gate, up, limit), l["shared_experts.w2"], c.width);
    auto routed = [&](const char *name, int64_t outputs, int64_t inputs) {
      return quantizedWeight(l["experts.{}"][name], {e.count, outputs, inputs}, kFp4Rows,
                             deviationFor(inputs));
    };
    return make<ExpertsOp>(x.getType(), Activation::Silu, x, tap("experts", router.getRoutes()),
                           router.getWeights(), routed("w1", e.width, c.width),
                           routed("w3", e.width, c.width), routed("w2", c.width, e.width), always,
                           limit, useFormat(kFp8Rows));
  }

  Value engram(const Name &l, const EngramTable &table) {
    int64_t n = c.stream.vectors;
    Value rows = make<EngramRowsOp>(tensorOf({kRows, std::ssize(table.primes)}, i32), recentIds,
                                    table.multipliers, table.primes, padId);
    Value found =
        gather(quantizedWeight(l["embed"], {table.rows, c.engram.headWidth}, kFp8Rows, 1), rows);
    Value memory = qlinear(flatten(found), l["wkv"], (n + 1) * c.width);
    return make<EngramGateOp>(stream.getType(), stream, memory,
                              weight(l["q_weight"], {n, c.width}, {1, 0.1}, bf16),
                              weight(l["k_weight"], {n, c.width}, {1, 0.1}, bf16), real(c.epsilon));
  }

  Value norm(Value x, const Name &name) { return rmsNorm(x, name, c.epsilon); }

  /// A quantized matrix takes its input in FP8.
  Value qlinear(Value x, const Name &name, int64_t outputs) {
    Value matrix =
        quantizedWeight(name, {outputs, widthOf(x)}, kFp8Tiles, deviationFor(widthOf(x)));
    return contract(quantize(x, kFp8Rows), matrix, bf16);
  }

  Rotary indexRotary() const {
    Rotary rotary = c.attention.stretched;
    rotary.from += c.indexer.headWidth - c.attention.headWidth;
    return rotary;
  }

  std::vector<std::string> layersWhere(llvm::function_ref<bool(int64_t)> holds) const {
    std::vector<std::string> names;
    for (int64_t l : llvm::make_filter_range(llvm::seq<int64_t>(std::ssize(c.layers)), holds))
      names.push_back(layerName(l));
    return names;
  }

  const Settings c;
  const Release release;
  /// Each token's vectors, and the weights that the next sublayer reads them with.
  Value stream, pre;
  /// What the latest owner and the latest indexers have made.
  struct {
    mlir::FlatSymbolRefAttr space;
    Value entries, keys, selection, candidates;
  } shared;
  Value recentIds;
  int64_t padId = 0;
};

} // namespace
} // namespace tenon::models::deepseek

tenon::models::Family tenon::models::deepSeekV41() {
  return {{"deepseek_v41", "deepseek_v41_text"},
          [](Import &source) { deepseek::Model(source).build(); }};
}
