// Qwen3: Llama with a norm on each head's query and key.
#include "compiler/models/Families.h"
#include "compiler/models/Llama.h"

namespace tenon::models {
namespace {

constexpr std::string_view kDefaults = R"({
  "head_dim": 128, "max_position_embeddings": 32768,
  "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28
})";

class Qwen3 : public Llama {
public:
  explicit Qwen3(Import &source) : Llama(source, source.config.withDefaults(kDefaults)) {}

private:
  Attention attentionOf(int64_t index) override {
    Attention kind = Llama::attentionOf(index);
    kind.normalizesHeads = true;
    auto isLate = [&] { return index >= config.integer("max_window_layers", {0, INT32_MAX}); };
    if (slides(index, isLate) && config.flag("use_sliding_window"))
      kind.window = config.integer("sliding_window", kLengths);
    return kind;
  }
};

} // namespace

Family qwen3() {
  return {{"qwen3"}, [](Import &source) { Qwen3(source).build(); }};
}

} // namespace tenon::models
