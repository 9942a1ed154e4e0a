// How the artifact's tensors are named and stored in a checkpoint.
#pragma once

#include "runtime/artifact/Artifact_generated.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tenon {

using Shape = std::vector<int64_t>;
using WeightList = std::vector<std::unique_ptr<fb::WeightT>>;

/// A tensor's type as safetensors spells it.
struct StoredType {
  std::string dtype;
  Shape shape;

  bool operator==(const StoredType &) const = default;
  /// "BF16 [4, 64]"
  std::string describe() const;
};

StoredType storedType(fb::Element element, Shape shape);

/// The element that a checkpoint spells `dtype`, if Tenon reads it.
std::optional<fb::Element> findElement(std::string_view dtype);

/// Bytes in one element or one block of them, or 1 for narrower ones.
int unitBytes(fb::Element element);
/// Values in one block, or 1 if there are no blocks.
int unitValues(fb::Element element);

int64_t tensorBytes(fb::Element element, const Shape &shape);
inline int64_t sourceBytes(const fb::SourceT &source) {
  return tensorBytes(source.element, source.shape);
}
inline int64_t rowBytes(const fb::PortT &port) { return tensorBytes(port.element, port.shape); }

/// The name in the checkpoint of one slice of a source.
std::string sourceName(const fb::SourceT &source, int slice);

} // namespace tenon
