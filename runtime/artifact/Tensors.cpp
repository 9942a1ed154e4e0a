#include "runtime/artifact/Tensors.h"

#include "runtime/Sizes.h"

#include <algorithm>
#include <array>

namespace tenon {
namespace {

struct Storage {
  fb::Element element;
  const char *dtype;
  int unitBytes, unitValues = 1;
};

using enum fb::Element;
constexpr std::array<Storage, 20> kStorages = {
    {{F32, "F32", 4},          {F16, "F16", 2},
     {BF16, "BF16", 2},        {F8E4M3, "F8_E4M3", 1},
     {F8E8M0, "F8_E8M0", 1},   {I8, "I8", 1},
     {F4E2M1, "I8", 1},        {I32, "I32", 4},
     {I64, "I64", 8},          {U8, "U8", 1},
     {U32, "U32", 4},          {QuantState, "QuantState", 4},
     {Q4_0, "Q4_0", 18, 32},   {Q5_0, "Q5_0", 22, 32},
     {Q8_0, "Q8_0", 34, 32},   {Q2_K, "Q2_K", 84, 256},
     {Q3_K, "Q3_K", 110, 256}, {Q4_K, "Q4_K", 144, 256},
     {Q5_K, "Q5_K", 176, 256}, {Q6_K, "Q6_K", 210, 256}}};

const Storage &storage(fb::Element element) {
  const auto *found = std::ranges::find(kStorages, element, &Storage::element);
  if (found == kStorages.end())
    fail("element type {} is unknown", static_cast<int>(element));
  return *found;
}

} // namespace

std::optional<fb::Element> findElement(std::string_view dtype) {
  const auto *found = std::ranges::find(kStorages, dtype, &Storage::dtype);
  return found == kStorages.end() ? std::nullopt : std::optional(found->element);
}

std::string StoredType::describe() const { return std::format("{} {}", dtype, shape); }

StoredType storedType(fb::Element element, Shape shape) {
  if (element == fb::Element::F4E2M1 && !shape.empty())
    shape.back() = divideUp(shape.back(), 2);
  return {storage(element).dtype, std::move(shape)};
}

int unitBytes(fb::Element element) { return storage(element).unitBytes; }

int unitValues(fb::Element element) { return storage(element).unitValues; }

int64_t tensorBytes(fb::Element element, const Shape &shape) {
  Shape units = element == QuantState ? Shape() : storedType(element, shape).shape;
  if (!units.empty())
    units.back() = divideUp(units.back(), unitValues(element));
  int64_t bytes = unitBytes(element);
  for (int64_t extent : units)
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
