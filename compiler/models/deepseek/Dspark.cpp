#include "compiler/models/deepseek/Dspark.h"

#include "compiler/models/deepseek/Layers.h"

#include <format>
#include <numeric>

using namespace tenon::shapes;

namespace tenon::models::deepseek {
namespace {

class Draft : public Layers {
public:
  Draft(Import &source, const Dspark &head, Release release)
      : Layers(source, head.sizes, release, head.rows), head(head) {}

  void build() {
    layer("draft", [&] {
      before = previous(tokens);
      embed(map(tokens.getType(), {tokens, before}, [&](Scalar anchor, Scalar earlier) {
        return where(earlier < 0, anchor, head.noiseToken);
      }));
    });
    for (int64_t s = 0; s < head.stages; ++s) {
      Name l(Dspark::stageName(s));
      layer(l.text, [&] { block(l, [&](Value x) { return attention(l["attn"], x); }); });
    }
    layer("draft", [&] { propose(Name(Dspark::stageName(head.stages - 1))); });
    finish();
  }

private:
  Value attention(const Name &l, Value x) {
    const auto &a = sizes.attention;
    Value low = project(x, l["wq_a"], a.queryRank), kv = project(x, l["wkv"], a.headWidth);
    Value q = query(l, low, a.plain).second;
    return attendAndProject(l, q, scratch("context", windowKey(l, kv, a.plain), head.window()),
                            a.plain);
  }

  /// A proposal depends on the one before it. All rows guess together, and each round makes one
  /// more of them right. A round's time goes to its weights, so the spare rows cost nothing.
  void propose(const Name &l) {
    Value u = make<HyperReadOp>(tensorOf({kRows, sizes.width}, bf16), stream, pre);
    Value base = linear(norm(u, l["norm"]), "head", sizes.vocabulary, f32);
    Value table =
        weight(l["markov_head.embed.weight"], {sizes.vocabulary, head.markovRank}, {0, 1}, bf16);
    Value embedded, logits, proposals;
    for (int64_t round = 0; round < head.rows; ++round) {
      if (proposals)
        before = previous(proposals);
      embedded =
          gather(table, map(tokens.getType(), {tokens, before}, [](Scalar anchor, Scalar earlier) {
                   return where(earlier < 0, anchor, earlier);
                 }));
      logits = add(base, linear(embedded, l["markov_head.head"], sizes.vocabulary, f32));
      proposals = likeliest(logits);
    }
    output("draft_tokens", proposals);
    output("draft_confidence", linear(concat({u, embedded}), l["confidence_head.proj"], 1, f32));
    if (source.taps) {
      output("draft_base_logits", base);
      output("draft_logits", logits);
    }
  }

  /// The id in the row before, or -1. A ring that keeps no rows holds zeros.
  Value previous(Value ids) {
    Value raised = map(ids.getType(), {ids}, [](Scalar id) { return id + 1; });
    Value both = make<HistoryOp>(tensorOf({kRows, 2}, i32),
                                 scratch(std::format("ids{}", chains++), raised, 2));
    return map(ids.getType(), {{both, {loop(0), fixed(0)}}}, [](Scalar id) { return id - 1; });
  }

  /// In two stages, so that the first can be spread over many blocks.
  Value likeliest(Value logits) {
    int64_t run = std::gcd(sizes.vocabulary, 256), last = sizes.vocabulary - 1;
    mlir::Type i64 = getI64Type();
    Extents runs{kRows, sizes.vocabulary / run, run};
    Value best = reduce(algebra::Fold::Max, runs, i64, {reshape(logits, runs)}, [&](Scalar logit) {
      return rankKey(logit, logit.index(1) * run + logit.index(2), last);
    });
    best = reduce(algebra::Fold::Max, shapeOf(best), i64, {best}, algebra::identity);
    return map(tokens.getType(), {best}, [&](Scalar key) { return indexOfKey(key, last); });
  }

  const Dspark &head;
  Value before;
  int chains = 0;
};

} // namespace

Dspark::Dspark(const Config &outer, const Settings &model) : sizes(model) {
  Config config = outer.textModel();
  rows = config.integer("dspark_block_size", {1, kFewRows});
  stages = config.integer("num_nextn_predict_layers", kLayerCounts);
  noiseToken = config.integer("dspark_noise_token_id", {0, sizes.vocabulary - 1});
  markovRank = config.integer("dspark_markov_rank", kWidths);
  targets = config.integers("dspark_target_layer_ids", {0, std::ssize(model.layers) - 1});
  if (targets.empty())
    config.refuse("dspark_target_layer_ids", "the draft head needs at least one");
  std::vector<int64_t> ratios = config.integers("compress_ratios", {0, 1024});
  if (llvm::any_of(llvm::drop_begin(ratios, model.layers.size()), [](int64_t r) { return r != 0; }))
    config.refuse("compress_ratios", "must be 0 for the draft head's stages");
  sizes.experts.count = config.integer("dspark_n_routed_experts", kExpertCounts);
  sizes.experts.picks =
      config.integer("dspark_num_experts_per_tok", {1, std::min<int64_t>(sizes.experts.count, 32)});
}

void Dspark::build(Import &source, Release release) const { Draft(source, *this, release).build(); }

} // namespace tenon::models::deepseek
