// Rotary frequencies, from any of the ways a config spells them.
#pragma once

#include "compiler/import/Config.h"

namespace tenon::models {

struct Rotary {
  std::vector<float> frequencies;
  float magnitude = 1;
  /// The first channel that turns, and whether neighbors pair up. See `tenon.rope`.
  int64_t from = 0;
  bool adjacent = false;
  /// Whether the frequencies are divided by the tensor in which GGUF keeps some kinds of scaling.
  bool divided = false;
};

constexpr const char *kRopeDivisors = "rope_freqs.weight";

/// Where a config keeps the settings of one kind of layer.
struct RotaryKeys {
  /// Newer files: `rope_parameters`, or this key within it.
  std::string_view kind = "full_attention";
  /// Older files: the key of the base, and whether `rope_scaling` applies.
  std::string_view base = "rope_theta";
  bool scaled = true;
};

/// The channels of a head that turn, by `partial_rotary_factor`.
int64_t readRotaryWidth(const Config &config, int64_t headWidth, const RotaryKeys &keys = {});

Rotary readRotary(const Config &config, int64_t rotaryWidth, const RotaryKeys &keys = {});

} // namespace tenon::models
