#include "runtime/artifact/Tensors.h"

#include "runtime/Sizes.h"

namespace tenon {
namespace {

struct Storage {
  const char *dtype;
  int unitBytes;
};

Storage storage(fb::Element element) {
  switch (element) {
  case fb::Element::F32:
    return {"F32", 4};
  case fb::Element::F16:
    return {"F16", 2};
  case fb::Element::BF16:
    return {"BF16", 2};
  case fb::Element::F8E4M3:
    return {"F8_E4M3", 1};
  case fb::Element::F8E8M0:
    return {"F8_E8M0", 1};
  case fb::Element::F4E2M1:
  case fb::Element::I8:
    return {"I8", 1};
  case fb::Element::I32:
    return {"I32", 4};
  case fb::Element::I64:
    return {"I64", 8};
  }
  fail("element type {} is unknown", static_cast<int>(element));
}

} // namespace

std::string StoredType::describe() const {
  return fmt::format("{} [{}]", dtype, fmt::join(shape, ", "));
}

StoredType storedType(fb::Element element, Shape shape) {
  if (element == fb::Element::F4E2M1 && !shape.empty())
    shape.back() = divideUp(shape.back(), 2);
  return {storage(element).dtype, std::move(shape)};
}

int unitBytes(fb::Element element) { return storage(element).unitBytes; }

int64_t tensorBytes(fb::Element element, const Shape &shape) {
  int64_t bytes = unitBytes(element);
  for (int64_t extent : storedType(element, shape).shape)
    bytes = checkedProduct(bytes, extent);
  return bytes;
}

std::string sourceName(const fb::SourceT &source, int slice) {
  std::string name = source.name;
  if (size_t hole = name.find("{}"); hole != std::string::npos)
    name.replace(hole, 2, std::to_string(slice));
  return name;
}

} // namespace tenon
