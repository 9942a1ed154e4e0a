#include "compiler/import/Rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tenon::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

enum class Scaling : uint8_t { None, Linear, Llama3, Yarn, Proportional };

/// The settings that belong to this kind of layer alone. May be empty.
Config ownParameters(const Config &config, const RotaryKeys &keys) {
  return config["rope_parameters"][keys.kind];
}

double readBase(const Config &config, const RotaryKeys &keys) {
  if (Config own = ownParameters(config, keys); own.has("rope_theta"))
    return own.number("rope_theta");
  for (const char *section : {"rope_scaling", "rope_parameters"})
    if (config[section].has(keys.base))
      return config[section].number(keys.base);
  return config.number(keys.base);
}

/// As in transformers, `rope_scaling` wins, since users add it to a file of either kind.
Config scalingParameters(const Config &config, const RotaryKeys &keys) {
  if (keys.scaled && config.has("rope_scaling"))
    return config["rope_scaling"];
  if (keys.scaled && !config["rope_parameters"].has(keys.kind))
    return config["rope_parameters"];
  return ownParameters(config, keys);
}

Scaling readScaling(const Config &parameters) {
  using enum Scaling;
  const char *key = parameters.has("type") && !parameters.has("rope_type") ? "type" : "rope_type";
  if (!parameters.has(key) && !parameters.has("factor"))
    return None;
  return parameters.choose<Scaling>(key, {{"default", None},
                                          {"linear", Linear},
                                          {"llama3", Llama3},
                                          {"yarn", Yarn},
                                          {"proportional", Proportional}});
}

/// Slows a frequency by `factor`, but for the share `kept`. The references work in float32, and at
/// long range the last bit shows.
void slow(float &frequency, double factor, float kept) {
  frequency = frequency / float(factor) * (1 - kept) + frequency * kept;
}

void scaleAsLlama3(Rotary &rotary, const Config &parameters, double trained) {
  double low = parameters.number("low_freq_factor");
  double high = parameters.number("high_freq_factor");
  if (high <= low)
    parameters.refuse("high_freq_factor", "must be above low_freq_factor");
  for (float &frequency : rotary.frequencies)
    slow(frequency, parameters.number("factor"),
         float(std::clamp((trained * frequency / kTurn - low) / (high - low), 0.0, 1.0)));
}

void scaleAsYarn(Rotary &rotary, const Config &given, double trained, double base) {
  given.allowOnly(R"({"truncate": true, "mscale": null, "mscale_all_dim": null})");
  Config parameters = given.withDefaults(R"({"beta_fast": 32, "beta_slow": 1})");
  if (base <= 1)
    parameters.refuse("factor", "YaRN needs a base above 1");
  auto width = double(2 * rotary.frequencies.size());
  auto pairThatTurns = [&](const char *times) {
    return width * std::log(trained / (kTurn * parameters.number(times))) / (2 * std::log(base));
  };
  double low = std::max(std::floor(pairThatTurns("beta_fast")), 0.0);
  double high = std::min(std::ceil(pairThatTurns("beta_slow")), width - 1);
  double factor = parameters.number("factor");
  for (size_t i = 0; i < rotary.frequencies.size(); ++i)
    slow(rotary.frequencies[i], factor,
         1 - float(std::clamp((double(i) - low) / std::max(high - low, 0.001), 0.0, 1.0)));
  rotary.magnitude =
      float(parameters.has("attention_factor") ? parameters.number("attention_factor")
                                               : 1 + 0.1 * std::log(std::max(factor, 1.0)));
}

void scaleInProportion(Rotary &rotary, const Config &parameters, const Config &config) {
  constexpr std::string_view kKey = "partial_rotary_factor";
  const Config &place = parameters.has(kKey) ? parameters : config;
  double share = place.has(kKey) ? place.number(kKey) : 1;
  if (share > 1)
    place.refuse(kKey, "must be at most 1");
  auto turning = size_t(share * double(rotary.frequencies.size()));
  for (size_t i = 0; i < rotary.frequencies.size(); ++i)
    rotary.frequencies[i] =
        i < turning ? rotary.frequencies[i] /
                          float(parameters.has("factor") ? parameters.number("factor") : 1)
                    : 0;
}

} // namespace

int64_t readRotaryWidth(const Config &config, int64_t headWidth, const RotaryKeys &keys) {
  constexpr std::string_view kKey = "partial_rotary_factor";
  // That kind pairs all channels, and holds some of them still.
  bool pairsAll = readScaling(scalingParameters(config, keys)) == Scaling::Proportional;
  for (const Config &place : {ownParameters(config, keys), config["rope_parameters"], config}) {
    if (pairsAll || !place.has(kKey))
      continue;
    double width = std::floor(double(headWidth) * place.number(kKey));
    if (width < 2 || width > double(headWidth) || std::fmod(width, 2) != 0)
      place.refuse(kKey, "must leave an even number of a head's channels");
    return int64_t(width);
  }
  if (headWidth % 2 != 0)
    config.refuse("head_dim", "a head must have an even number of channels");
  return headWidth;
}

Rotary readRotary(const Config &config, int64_t rotaryWidth, const RotaryKeys &keys) {
  double base = readBase(config, keys);
  Rotary rotary;
  for (int64_t i = 0; i < rotaryWidth; i += 2)
    rotary.frequencies.push_back(1 / std::pow(float(base), float(i) / float(rotaryWidth)));

  Config parameters = scalingParameters(config, keys);
  auto trained = [&] {
    constexpr std::string_view kKey = "original_max_position_embeddings";
    const Config &place = parameters.has(kKey) ? parameters : config;
    return place.number(place.has(kKey) ? kKey : "max_position_embeddings");
  };
  switch (readScaling(parameters)) {
  case Scaling::None:
    break;
  case Scaling::Linear:
    for (float &frequency : rotary.frequencies)
      slow(frequency, parameters.number("factor"), 0);
    break;
  case Scaling::Llama3:
    scaleAsLlama3(rotary, parameters, trained());
    break;
  case Scaling::Proportional:
    scaleInProportion(rotary, parameters, config);
    break;
  case Scaling::Yarn:
    scaleAsYarn(rotary, parameters, trained(), base);
    break;
  }
  return rotary;
}

} // namespace tenon::models
