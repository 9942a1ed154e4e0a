// DeepSeek-V4.1, without its vision tower.
#include "compiler/import/Formats.h"
#include "compiler/models/Families.h"
#include "compiler/models/deepseek/Dspark.h"
#include "compiler/models/deepseek/Layers.h"

using namespace tenon::shapes;

namespace tenon::models::deepseek {
namespace {

class V41 : public Layers {
public:
  V41(Import &source, const Settings &settings)
      : Layers(source, settings, identifyRelease(source)), c(settings) {
    if (source.draftHead)
      dspark.emplace(source.config, c);
  }

  void build() {
    layer("embed", [&] {
      embed(tokens);
      keepRecentIds();
    });
    for (int64_t i = 0; i < std::ssize(c.layers); ++i)
      layer(layerName(i), [&] { decoderLayer(i); });
    if (dspark)
      keepDraftContext();
    finish(linear(read(pre, "norm"), "head", c.vocabulary, f32), c.maxContext);
    if (dspark)
      dspark->build(source, release);
  }

private:
  void keepRecentIds() {
    std::vector<std::string> readers =
        layersWhere([&](int64_t l) { return c.layers[l].engram.has_value(); });
    if (readers.empty())
      return;
    std::vector<int32_t> ids = compressedIds(source, c);
    padId = ids[c.engram.padToken];
    Value compressed = gather(constant<int32_t>(c.vocabulary, i32, ids), tokens);
    recentIds = ring("ids", compressed, c.engram.longest, {.readers = readers});
  }

  void decoderLayer(int64_t i) {
    Name l = Name("layers")[i];
    if (const std::optional<EngramTable> &table = c.layers[i].engram)
      stream = tap("engram_out", engram(l["engram"], *table));
    if (dspark && llvm::is_contained(dspark->targets, i))
      draftInputs.push_back(meanOfStream());
    block(l, [&](Value x) { return attention(l["attn"], i, x); });
  }

  Value meanOfStream() {
    Value total = sum({kRows, c.width, c.stream.vectors}, {{stream, {loop(0), loop(2), loop(1)}}},
                      [](Scalar x) { return x.wide(); });
    return map(tensorOf({kRows, c.width}, bf16), {total},
               [&](Scalar x) { return x / double(c.stream.vectors); });
  }

  /// All of the draft head that runs beside the model: the keys that its stages attend to.
  void keepDraftContext() {
    Name first(Dspark::stageName(0));
    Value context =
        norm(project(concat(draftInputs), first["main_proj"], c.width), first["main_norm"]);
    const auto &a = c.attention;
    for (int64_t s = 0; s < dspark->stages; ++s)
      layer(Dspark::stageName(s), [&] {
        Name l = Name(Dspark::stageName(s))["attn"];
        ring("context", windowKey(l, project(context, l["wkv"], a.headWidth), a.plain),
             dspark->window(), {.format = kFp8Rows, .row = {1, a.headWidth}});
      });
  }

  /// One softmax over the layer's own window and the best entries of a shared history.
  Value attention(const Name &l, int64_t i, Value x) {
    const LayerPlan &plan = c.layers[i];
    const auto &a = c.attention;
    const Rotary &rotary = plan.ratio > 0 ? a.stretched : a.plain;
    Value low = project(x, l["wq_a"], a.queryRank);
    Value kv = project(x, l["wkv"], a.headWidth);
    auto [u, q] = query(l, low, rotary);
    llvm::SmallVector<Value> views{ring("window", windowKey(l, kv, rotary), a.window,
                                        {.format = kFp8Rows, .row = {1, a.headWidth}})};
    if (plan.owner == i)
      keepEntries(l, i, x);
    if (plan.selector == i)
      selectEntries(l["indexer"], i, x, u);
    if (plan.ratio > 0)
      views.push_back(make<SelectOp>(shared.entries.getType(), shared.entries, shared.selection));
    return attendAndProject(l, q, views, rotary);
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
    Value start = groupStart(ratio);
    auto sharesEntries = [&](int64_t other) { return other > i && c.layers[other].owner == i; };
    auto sharesKeys = [&](int64_t other) {
      return sharesEntries(other) && c.layers[other].selector == other;
    };
    shared = {rowSpace("groups", ratio)};
    shared.entries = append("entries", rope(latent, c.attention.stretched, start), shared.space,
                            {kFp4FineRows, layersWhere(sharesEntries), {1, widthOf(latent)}});
    shared.keys = append("index_keys", rope(key, c.indexer.rotary, start), shared.space,
                         {kFp4Rows, layersWhere(sharesKeys)});
  }

  void selectEntries(const Name &l, int64_t i, Value x, Value u) {
    const auto &index = c.indexer;
    Value q = splitHeads(project(u, l["wq_b"], index.heads * index.headWidth), index.heads);
    q = quantize(rope(q, c.indexer.rotary), kFp4Rows);
    Value scores = indexScores(l, x, q, shared.keys, shared.space, shared.candidates);
    shared.selection =
        tap("selected", make<TopKOp>(getType<SelectionType>(shared.space, index.topK, 1), scores));
    if (i == c.candidates.source) {
      auto blocks =
          getType<SelectionType>(shared.space, c.candidates.blocks, c.candidates.blockSize);
      shared.candidates =
          tap("candidate_blocks", make<TopKOp>(blocks, scores, /*keep_newest=*/true));
    }
  }

  Value engram(const Name &l, const EngramTable &table) {
    int64_t n = c.stream.vectors;
    Value rows = make<EngramRowsOp>(tensorOf({kRows, std::ssize(table.primes)}, i32), recentIds,
                                    table.multipliers, table.primes, padId);
    Value found =
        gather(quantizedWeight(l["embed"], {table.rows, c.engram.headWidth}, kFp8Rows, 1), rows);
    Value memory = project(flatten(found), l["wkv"], (n + 1) * c.width);
    return make<EngramGateOp>(stream.getType(), stream, memory,
                              weight(l["q_weight"], {n, c.width}, {1, 0.1}, bf16),
                              weight(l["k_weight"], {n, c.width}, {1, 0.1}, bf16), real(c.epsilon));
  }

  std::vector<std::string> layersWhere(llvm::function_ref<bool(int64_t)> holds) const {
    std::vector<std::string> names;
    for (int64_t l : llvm::make_filter_range(llvm::seq<int64_t>(std::ssize(c.layers)), holds))
      names.push_back(layerName(l));
    return names;
  }

  const Settings c;
  std::optional<Dspark> dspark;
  llvm::SmallVector<Value> draftInputs;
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
          [](Import &source) { deepseek::V41(source, deepseek::Settings(source.config)).build(); }};
}
