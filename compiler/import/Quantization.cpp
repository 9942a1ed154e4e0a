#include "compiler/import/Quantization.h"

#include "runtime/Sizes.h"
#include "runtime/checkpoint/QuantState.h"
#include "runtime/text/Regex.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace tenon::models {
namespace {

enum class Method : uint8_t { None, BitsAndBytes, Codebook, Fp8, Compressed, Mlx };

Config settingsOf(const Config &config) {
  for (const Config &place : {config, config.textModel()})
    for (const char *key : {"quantization_config", "quantization"})
      if (place.has(key))
        return place[key];
  return config["quantization_config"];
}

Method methodOf(const Config &settings) {
  using enum Method;
  if (settings.keys().empty())
    return None;
  if (!settings.has("quant_method") && settings.has("bits"))
    return settings.choose<Method>("mode", {{"nvfp4", Mlx}, {"mxfp4", Mlx}});
  return settings.choose<Method>("quant_method", {{"bitsandbytes", BitsAndBytes},
                                                  {"codebook8", Codebook},
                                                  {"fp8", Fp8},
                                                  {"compressed-tensors", Compressed},
                                                  {"modelopt", Compressed}});
}

std::vector<Config> groupsOf(const Config &settings) {
  std::vector<Config> groups;
  for (const std::string &name : settings["config_groups"].keys())
    groups.push_back(settings["config_groups"][name]);
  return groups;
}

bool isFloat(const Config &weights) {
  return weights.choose<bool>("type", {{"float", true}, {"int", false}});
}

void checkCompressed(const Config &settings) {
  for (const Config &group : groupsOf(settings)) {
    Config weights = group["weights"];
    if (weights.keys().empty())
      continue;
    weights.allowOnly(isFloat(weights) ? R"({"symmetric": true})" : R"({"num_bits": 4})");
    if (weights.is("actorder", "true") || weights.is("actorder", R"("group")"))
      weights.refuse("actorder", "reordered groups are not supported");
  }
  settings["sparsity_config"].allowOnly(R"({"format": "dense"})");
  // These rotations are folded into the weights. Any other would have to be applied to activations.
  for (const Config &group : groupsOf(settings["transform_config"]))
    for (const Config &transform : group.objects("apply"))
      transform.choose<bool>("location", {{"weight_input", true}, {"weight_output", true}});
}

/// Whether an entry of the list is the module, its end, a class of module or `re:` and a pattern.
bool lists(const Config &config, std::string_view key, const std::string &module) {
  return config.has(key) && std::ranges::any_of(config.texts(key), [&](const std::string &entry) {
           if (entry.starts_with("re:"))
             return text::Regex("^(?:" + entry.substr(3) + ")").find(module).has_value();
           return entry == "Linear" || entry == module || module.ends_with("." + entry);
         });
}

Suffixes bitsAndBytes(const Config &settings, int64_t values) {
  std::string kind =
      settings.has("bnb_4bit_quant_type") ? settings.text("bnb_4bit_quant_type") : "fp4";
  int64_t blocks = divideUp(values, kCodebookBlock);
  Suffixes tensors = {{".weight", {"U8", {divideUp(values, 2), 1}}},
                      {".weight.absmax", {"F32", {blocks}}},
                      {".weight.quant_map", {"F32", {16}}},
                      {std::format(".weight{}{}", kQuantStateSuffix, kind), {"U8"}}};
  if (settings.is("bnb_4bit_use_double_quant", "true")) {
    tensors[".weight.absmax"].dtype = "U8";
    tensors[".weight.nested_absmax"] = {"F32", {divideUp(blocks, kNestedBlock)}};
    tensors[".weight.nested_quant_map"] = {"F32", {256}};
  }
  return tensors;
}

Shape blocksOf(const Config &config, std::string_view key, int64_t rows, int64_t columns) {
  std::vector<int64_t> block = config.integers(key, kWidths);
  if (block.size() != 2)
    config.refuse(key, "must be a count of rows and one of columns");
  return {divideUp(rows, block[0]), divideUp(columns, block[1])};
}

Suffixes compressed(const Config &weights, int64_t rows, int64_t columns) {
  int64_t group = weights.has("group_size") ? weights.integer("group_size", {-1, kWidths.most}) : 0;
  if (group > 0 && columns % group != 0)
    return {};
  Shape scales = {1};
  if (weights.has("block_structure"))
    scales = blocksOf(weights, "block_structure", rows, columns);
  else if (group > 0)
    scales = {rows, columns / group};
  else if (weights.is("strategy", R"("channel")"))
    scales = {rows, 1};
  if (!isFloat(weights)) {
    Suffixes tensors = {{".weight_packed", {"I32", {rows, divideUp(columns, 8)}}},
                        {".weight_scale", {"BF16", scales}}};
    if (weights.is("symmetric", "false"))
      tensors[".weight_zero_point"] = {"I32", {divideUp(rows, 8), scales.back()}};
    return tensors;
  }
  if (weights.is("num_bits", "8"))
    return {{".weight", {"F8_E4M3", {rows, columns}}}, {".weight_scale", {"BF16", scales}}};
  bool fine = group == 16;
  Suffixes tensors = {{".weight_packed", {"U8", {rows, columns / 2}}},
                      {".weight_scale", {fine ? "F8_E4M3" : "U8", scales}}};
  if (fine)
    tensors[".weight_global_scale"] = {"F32", {1}};
  return tensors;
}

std::string compressedPreset(std::string_view format, std::string_view weights) {
  return std::format(R"({{"quant_method": "compressed-tensors", "format": "{}",
    "quantization_status": "compressed", "ignore": ["lm_head"],
    "config_groups": {{"group_0": {{"targets": ["Linear"], "weights": {{{}}}}}}}}})",
                     format, weights);
}

std::string bitsAndBytesPreset(std::string_view kind) {
  return std::format(R"({{"quant_method": "bitsandbytes", "load_in_4bit": true,
    "bnb_4bit_quant_type": "{}", "bnb_4bit_compute_dtype": "bfloat16",
    "bnb_4bit_use_double_quant": false}})",
                     kind);
}

} // namespace

void checkQuantization(const Config &config) {
  Config settings = settingsOf(config);
  Method method = methodOf(settings);
  if (method == Method::BitsAndBytes)
    settings.allowOnly(R"({"load_in_8bit": false})");
  else if (method == Method::Fp8)
    settings.allowOnly(R"({"fmt": "e4m3"})");
  else if (method == Method::Compressed)
    checkCompressed(settings);
}

const std::map<std::string, std::string> &quantizationPresets() {
  static const std::map<std::string, std::string> presets = {
      {"nf4", bitsAndBytesPreset("nf4")},
      {"fp4", bitsAndBytesPreset("fp4")},
      {"codebook8", R"({"quant_method": "codebook8"})"},
      {"fp8", R"({"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic",
                  "weight_block_size": [128, 128]})"},
      {"int4", compressedPreset("pack-quantized", R"("num_bits": 4, "type": "int",
                                "strategy": "group", "group_size": 32)")},
      {"mxfp4", compressedPreset("mxfp4-pack-quantized", R"("num_bits": 4, "type": "float",
                                 "strategy": "group", "group_size": 32)")},
      {"nvfp4", compressedPreset("nvfp4-pack-quantized", R"("num_bits": 4, "type": "float",
                                 "strategy": "tensor_group", "group_size": 16)")}};
  return presets;
}

std::string withQuantization(const Config &config, const std::string &preset) {
  nlohmann::json changed = config.asJson();
  for (const char *key : {"quantization_config", "quantization", "expert_dtype"})
    changed.erase(key);
  if (!preset.empty())
    changed["quantization_config"] = nlohmann::json::parse(quantizationPresets().at(preset));
  return changed.dump(2) + "\n";
}

std::vector<int64_t> declaredBlockSizes(const Config &config) {
  Config settings = settingsOf(config);
  std::vector<int64_t> sizes = settings.integers("weight_block_size", kWidths);
  for (const Config &group : groupsOf(settings))
    for (const char *key : {"block_structure", "group_size"})
      std::ranges::copy(group["weights"].integers(key, {-1, kWidths.most}),
                        std::back_inserter(sizes));
  std::erase_if(sizes, [](int64_t size) { return size < 1; });
  return sizes;
}

bool isUsuallyQuantized(std::string_view module) {
  static const text::Regex kLeft(R"(embed|head$|\.gate$|compressor|indexer\.(wk|weights_proj))");
  return !kLeft.find(module);
}

Suffixes quantizedTensors(const Config &config, const std::string &module, int64_t rows,
                          int64_t columns) {
  Config settings = settingsOf(config);
  Method method = methodOf(settings);
  auto isListed = [&](const char *key) { return lists(settings, key, module); };
  if (method == Method::None || !isUsuallyQuantized(module) ||
      std::ranges::any_of(std::array{"ignore", "llm_int8_skip_modules", "modules_to_not_convert"},
                          isListed))
    return {};
  switch (method) {
  case Method::BitsAndBytes:
    return bitsAndBytes(settings, rows * columns);
  case Method::Codebook:
    return {{".weight", {"U8", {rows, columns}}},
            {".weight.absmax", {"F32", {divideUp(rows * columns, kByteCodebookBlock)}}},
            {".weight.quant_map", {"F32", {256}}}};
  case Method::Fp8: {
    if (module.find(".experts.") != std::string::npos &&
        (config.is("expert_dtype", R"("fp4")") || settings.is("expert_dtype", R"("fp4")")))
      return {{".weight", {"I8", {rows, columns / 2}}},
              {".scale", {"F8_E8M0", {rows, divideUp(columns, 32)}}}};
    bool powers = settings.is("scale_fmt", R"("ue8m0")");
    constexpr std::string_view kBlock = "weight_block_size";
    return {{".weight", {"F8_E4M3", {rows, columns}}},
            {powers ? ".scale" : ".weight_scale_inv",
             {powers ? "F8_E8M0" : "F32",
              settings.has(kBlock) ? blocksOf(settings, kBlock, rows, columns) : Shape{1}}}};
  }
  case Method::Mlx:
    if (int64_t group = settings.integer("group_size", {16, 32}); columns % group == 0)
      return {{".weight", {"U32", {rows, columns / 8}}},
              {".scales", {"U8", {rows, columns / group}}}};
    return {};
  default:
    for (const Config &group : groupsOf(settings))
      if (group.has("weights") && lists(group, "targets", module))
        return compressed(group["weights"], rows, columns);
    return {};
  }
}

} // namespace tenon::models
