#pragma once

#include "compiler/models/Llama.h"

namespace tenon::models {

/// Mostly sliding windows, and a norm on both sides of each branch.
class Gemma3 : public Llama {
public:
  /// `defaults` is a JSON object. Multimodal releases leave out whatever has its default value.
  Gemma3(Import &source, std::string_view defaults);

protected:
  /// `x` times a constant that is first rounded as `x` is.
  Value scaled(Value x, double factor);
  Value embed(Value table) override {
    return scaled(Llama::embed(table), std::sqrt(double(width)));
  }
  Attention attentionOf(int64_t index) override;
  Value block(int64_t index, const Name &l, const Attention &kind, Value h) override;
  Value head(Value x, Value matrix) override;
};

} // namespace tenon::models
