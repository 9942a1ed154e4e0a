#include "runtime/checkpoint/QuantState.h"

#include "runtime/Sizes.h"

#include <nlohmann/json.hpp>

using nlohmann::json;

namespace tenon {

static std::string kindOf(const std::string &name) { return name.ends_with("fp4") ? "fp4" : "nf4"; }

std::string otherQuantState(const std::string &name) {
  return name.substr(0, name.rfind('_') + 1) + (kindOf(name) == "nf4" ? "fp4" : "nf4");
}

static std::string writeQuantState(const std::string &name, const Shape &shape, float offset) {
  json state = {{"quant_type", kindOf(name)},
                {"blocksize", shape[2]},
                {"dtype", "bfloat16"},
                {"shape", {shape[0], shape[1]}}};
  if (shape.size() > 3)
    state.update(
        {{"nested_blocksize", shape[3]}, {"nested_dtype", "float32"}, {"nested_offset", offset}});
  return state.dump();
}

float readQuantState(std::string_view text, const std::string &name, const Shape &shape) {
  try {
    json state = json::parse(text);
    int64_t values = checkedProduct(shape[0], shape[1]), block = state.at("blocksize");
    bool nested = shape.size() > 3;
    // A matrix of one block does not show how large blocks are.
    if (state.at("shape") != json{shape[0], shape[1]} ||
        std::min(block, values) != std::min(shape[2], values) ||
        state.value("nested_blocksize", int64_t{0}) != (nested ? shape[3] : 0))
      fail("tensor '{}' says {}, but the model needs {}", name, state.dump(),
           writeQuantState(name, shape, 0));
    return nested ? state.at("nested_offset").get<float>() : 0;
  } catch (const json::exception &error) {
    fail("tensor '{}' is not a valid quantization state: {}", name, error.what());
  }
}

OutputTensor quantStateTensor(const std::string &name, const Shape &shape, float offset) {
  std::string text = writeQuantState(name, shape, offset);
  return {name, storedType(fb::Element::U8, {std::ssize(text)}), std::ssize(text),
          [text](OutputFile &file) { file.write(text); }};
}

} // namespace tenon
