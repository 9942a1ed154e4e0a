// Finds what a checkpoint holds for a weight that a family asks for by its Hub name.
#pragma once

#include "compiler/import/Format.h"
#include "compiler/import/Import.h"
#include "runtime/artifact/Tensors.h"

namespace tenon::models {

/// Of a weight's seeded values.
struct Moments {
  double mean, deviation;
};

struct StoredWeight {
  struct Tensor {
    std::string name;
    fb::Element element;
    Shape shape;
    Moments moments;
    /// Seeded values that are not drawn.
    std::vector<float> values;
  };

  std::vector<Tensor> tensors;
  /// Without one there is one tensor, of floats.
  std::optional<Format> format;
};

/// `wanted` has the shape of all slices, and the element to assume if the checkpoint does not say.
/// A tensor that is absent or of another shape is reported when all are checked.
StoredWeight findInSafetensors(const Import &source, const StoredWeight::Tensor &wanted);
StoredWeight findInGguf(const Import &source, const StoredWeight::Tensor &wanted);

/// The name with 0 for its `{}`, if it has one.
inline std::string firstSlice(std::string name) {
  size_t hole = name.find("{}");
  return hole == std::string::npos ? name : name.replace(hole, 2, "0");
}

inline bool isPlainFloat(std::optional<fb::Element> element) {
  return element == fb::Element::BF16 || element == fb::Element::F16 || element == fb::Element::F32;
}

} // namespace tenon::models
