// DeepSeek-V4, without its draft head. Each layer compresses its own history, and its arithmetic is
// that of transformers: only weights are quantized.
#include "compiler/import/Quantization.h"
#include "compiler/models/Families.h"
#include "compiler/models/deepseek/Base.h"

using namespace tenon::shapes;

namespace tenon::models::deepseek {
namespace {

constexpr std::string_view kDefaults = R"({
  "num_hash_layers": 3, "norm_topk_prob": true, "swiglu_limit": 10, "compress_rope_theta": 160000,
  "rope_theta": 10000
})";

/// How a layer sees what lies before its window.
enum class History : uint8_t { None, Indexed, Whole };

class V4 : public Base {
public:
  V4(Import &source, const Config &config)
      : Base(source, readSizes(config)), config(config),
        layers(config.integer("num_hidden_layers", kLayerCounts)) {}

  void build() {
    startStream(tokens);
    for (int64_t i = 0; i < layers; ++i)
      layer(layerName(i), [&] { block(i, Name("layers")[i]); });
    int64_t n = sizes.stream.vectors;
    Value pre = map(tensorOf({kRows, n}, f32),
                    {mixingLogits("hc_head", n),
                     {weight("hc_head_scale", 1, {0.5, 0.1}, f32), {fixed(0)}},
                     weight("hc_head_base", n, {0, 0.5}, f32)},
                    [&](Scalar logit, Scalar scale, Scalar base) {
                      return sigmoid(logit * scale + base) + sizes.stream.epsilon;
                    });
    finish(linear(read(pre, "norm"), "head", sizes.vocabulary, f32), sizes.maxContext);
  }

private:
  static Sizes readSizes(const Config &config) {
    checkQuantization(config);
    config.allowOnly(R"({"norm_topk_prob": true})");
    Sizes sizes(config, 1);
    sizes.readIndexer(config);
    sizes.experts.normalize = true;
    return sizes;
  }

  /// The layer's entry of a list of texts.
  template <typename Kind>
  Kind kindOf(std::string_view key, int64_t index,
              std::initializer_list<std::pair<std::string_view, Kind>> kinds) const {
    std::vector<std::string> names = config.texts(key);
    for (auto [name, kind] : kinds)
      if (index < std::ssize(names) && names[index] == name)
        return kind;
    config.refuse(key, "needs a known kind for each layer");
  }

  History historyOf(int64_t index) const {
    if (config.has("layer_types"))
      return kindOf<History>("layer_types", index,
                             {{"sliding_attention", History::None},
                              {"compressed_sparse_attention", History::Indexed},
                              {"heavily_compressed_attention", History::Whole}});
    std::vector<int64_t> ratios = config.integers("compress_ratios", {0, 128});
    int64_t ratio = index < std::ssize(ratios) ? ratios[index] : -1;
    if (ratio != 0 && ratio != 4 && ratio != 128)
      config.refuse("compress_ratios", "needs 0, 4 or 128 for each layer");
    return ratio == 0 ? History::None : ratio == 4 ? History::Indexed : History::Whole;
  }

  int64_t ratioOf(History history) const {
    constexpr Range kRatios{1, 1024};
    bool indexed = history == History::Indexed;
    if (const char *key = indexed ? "compress_rate_csa" : "compress_rate_hca"; config.has(key))
      return config.integer(key, kRatios);
    return config["compress_rates"]
        .withDefaults(R"({"compressed_sparse_attention": 4, "heavily_compressed_attention": 128})")
        .integer(indexed ? "compressed_sparse_attention" : "heavily_compressed_attention", kRatios);
  }

  bool routesByToken(int64_t index) const {
    if (config.has("mlp_layer_types"))
      return kindOf<bool>("mlp_layer_types", index, {{"hash_moe", true}, {"moe", false}});
    return index < config.integer("num_hash_layers", {0, kLayerCounts.most});
  }

  Value matrix(const Name &name, llvm::ArrayRef<int64_t> shape, double deviation) override {
    return weight(name["weight"], shape, {0, deviation}, bf16);
  }

  void block(int64_t i, const Name &l) {
    sublayer(l, "attn", [&](Value x) { return attention(l["attn"], historyOf(i), x); });
    sublayer(l, "ffn", [&](Value x) {
      return mixture(l["ffn"], x,
                     routesByToken(i) ? routesOfTokens(l["ffn.gate.tid2eid"]) : Value());
    });
    tap("out", stream);
  }

  void sublayer(const Name &l, const std::string &kind, llvm::function_ref<Value(Value)> f) {
    HyperSinkhornOp mix = mixing(l["hc_" + kind]);
    write(tap(kind + "_out", f(tap(kind + "_in", read(mix.getPre(), l[kind + "_norm"])))), mix);
  }

  Value routesOfTokens(const Name &name) {
    auto count = double(sizes.experts.count);
    Value table = weight(name, {sizes.vocabulary, sizes.experts.picks},
                         {(count - 1) / 2, count / std::sqrt(12)}, getI64Type());
    return convert(gather(table, tokens), i32);
  }

  Value attention(const Name &l, History history, Value x) {
    const auto &a = sizes.attention;
    const Rotary &rotary = history == History::None ? a.plain : a.stretched;
    Value u = norm(project(x, l["wq_a"], a.queryRank), l["q_norm"]);
    Value kv = rope(norm(project(x, l["wkv"], a.headWidth), l["kv_norm"]), rotary);
    Value q = splitHeads(project(u, l["wq_b"], a.heads * a.headWidth), a.heads);
    q = rope(rmsNorm(q, sizes.epsilon), rotary);
    Storage oneHead{.row = {1, a.headWidth}};
    llvm::SmallVector<Value> views{ring("window", kv, a.window, oneHead)};
    if (history != History::None) {
      mlir::FlatSymbolRefAttr space = rowSpace("groups", ratioOf(history));
      Value entry = compress(l["compressor"], "group", history, x, a.headWidth, rotary);
      views.push_back(append("entries", entry, space, oneHead));
      if (history == History::Indexed)
        views[1] = make<SelectOp>(views[1].getType(), views[1], choose(l["indexer"], x, u, space));
    }
    return projectGroups(l, attendTo(l, q, views, rotary));
  }

  /// The entry of the group that ends at each row. Indexed groups also pool the group before.
  Value compress(const Name &l, const std::string &caches, History history, Value x, int64_t width,
                 const Rotary &rotary) {
    int64_t ratio = ratioOf(history), groups = history == History::Indexed ? 2 : 1;
    Value places = map(positions.getType(), {positions}, [&](Scalar p) { return p % ratio; });
    Value gate = add(linear(x, l["wgate"], groups * width, f32),
                     gather(weight(l["ape"], {ratio, groups * width}, {0, 0.5}, f32), places));
    Value values =
        ring(caches + "_values", linear(x, l["wkv"], groups * width, f32), groups * ratio);
    Value gates = ring(caches + "_gates", gate, groups * ratio);
    Value pooled = make<CompressOp>(tensorOf({kRows, width}, bf16), values, gates, groups == 2);
    return rope(norm(pooled, l["norm"]), rotary, groupStart(ratio));
  }

  Value choose(const Name &l, Value x, Value u, mlir::FlatSymbolRefAttr space) {
    const auto &index = sizes.indexer;
    Value key = compress(l["compressor"], "index_group", History::Indexed, x, index.headWidth,
                         index.rotary);
    Value keys = append("index_keys", key, space);
    Value q = splitHeads(project(u, l["wq_b"], index.heads * index.headWidth), index.heads);
    Value scores = indexScores(l, x, rope(q, index.rotary), keys, space);
    return tap("selected", make<TopKOp>(getType<SelectionType>(space, index.topK, 1), scores));
  }

  const Config config;
  const int64_t layers;
};

} // namespace
} // namespace tenon::models::deepseek

tenon::models::Family tenon::models::deepSeekV4() {
  return {{"deepseek_v4"}, [](Import &source) {
            source.artifact.chat_format = "deepseek";
            deepseek::V4(source, source.config.withDefaults(deepseek::kDefaults)).build();
          }};
}
