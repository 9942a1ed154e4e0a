#include "runtime/checkpoint/Gguf.h"

#include "runtime/Sizes.h"

#include <bit>
#include <cstring>

using nlohmann::json;

namespace tenon {
namespace {

constexpr uint32_t kVersion = 3, kAlignment = 32, kMostAxes = 4;
/// Far above any vocabulary's merges.
constexpr uint64_t kMostItems = 1 << 24;
constexpr int kDeepest = 8;

enum ValueType : uint8_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64 };

/// By their numbers. Those that Tenon cannot decode are here to be refused by name.
const std::map<uint32_t, std::string> &tensorTypes() {
  static const std::map<uint32_t, std::string> types = {
      {0, "F32"},     {1, "F16"},      {2, "Q4_0"},   {3, "Q4_1"},    {6, "Q5_0"},
      {7, "Q5_1"},    {8, "Q8_0"},     {9, "Q8_1"},   {10, "Q2_K"},   {11, "Q3_K"},
      {12, "Q4_K"},   {13, "Q5_K"},    {14, "Q6_K"},  {15, "Q8_K"},   {16, "IQ2_XXS"},
      {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"}, {20, "IQ4_NL"}, {21, "IQ3_S"},
      {22, "IQ2_S"},  {23, "IQ4_XS"},  {24, "I8"},    {25, "I16"},    {26, "I32"},
      {27, "I64"},    {28, "F64"},     {29, "IQ1_M"}, {30, "BF16"},   {34, "TQ1_0"},
      {35, "TQ2_0"},  {39, "MXFP4"},   {40, "NVFP4"}, {41, "Q1_0"}};
  return types;
}

class Reader {
public:
  Reader(std::string_view bytes, const std::string &file) : rest(bytes), file(file) {}

  std::string_view take(uint64_t count) {
    if (count > rest.size())
      fail("'{}' is truncated or corrupt: it ends within its GGUF header", file);
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  }

  template <typename Number>
  Number number() {
    Number value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string text() { return std::string(take(number<uint64_t>())); }

  json value(uint32_t type, int depth = 0) {
    switch (type) {
    case U8:
      return number<uint8_t>();
    case I8:
      return number<int8_t>();
    case U16:
      return number<uint16_t>();
    case I16:
      return number<int16_t>();
    case U32:
      return number<uint32_t>();
    case I32:
      return number<int32_t>();
    case U64:
      return number<uint64_t>();
    case I64:
      return number<int64_t>();
    case F32:
      return number<float>();
    case F64:
      return number<double>();
    case Bool:
      return number<uint8_t>() != 0;
    case String:
      return text();
    case Array:
      return list(depth);
    default:
      fail("'{}' is corrupt: its metadata has a value of the unknown type {}", file, type);
    }
  }

  std::string_view rest;

private:
  json list(int depth) {
    auto type = number<uint32_t>();
    auto count = number<uint64_t>();
    if (count > kMostItems - items || depth == kDeepest)
      fail("the metadata of '{}' has lists of over {} items in all, or over {} deep", file,
           kMostItems, kDeepest);
    items += count;
    json values = json::array();
    while (values.size() < count)
      values.push_back(value(type, depth + 1));
    return values;
  }

  const std::string &file;
  uint64_t items = 0;
};

GgufHeader::Tensor readTensor(Reader &reader, const std::string &file) {
  GgufHeader::Tensor tensor{reader.text()};
  auto axes = reader.number<uint32_t>();
  if (axes > kMostAxes)
    fail("'{}' is corrupt: tensor '{}' has {} axes", file, tensor.name, axes);
  tensor.type.shape.resize(axes);
  for (int64_t &extent : std::span(tensor.type.shape))
    extent = reader.number<int64_t>();
  std::ranges::reverse(tensor.type.shape);
  auto type = reader.number<uint32_t>();
  tensor.type.dtype =
      tensorTypes().contains(type) ? tensorTypes().at(type) : std::format("type {}", type);
  tensor.offset = reader.number<int64_t>();
  return tensor;
}

} // namespace

GgufHeader::GgufHeader(std::string_view bytes, const std::string &file) {
  Reader reader(bytes, file);
  reader.take(kGgufMagic.size());
  // Version 3 only added big-endian files, whose version reads as a large number.
  if (auto version = reader.number<uint32_t>(); version != 2 && version != kVersion)
    fail("'{}' is GGUF version {}, but only little-endian versions 2 and 3 are supported", file,
         version);
  auto tensorCount = reader.number<uint64_t>();
  for (auto entries = reader.number<uint64_t>(); entries > 0; --entries) {
    std::string key = reader.text();
    metadata[key] = reader.value(reader.number<uint32_t>());
  }
  while (tensors.size() < tensorCount)
    tensors.push_back(readTensor(reader, file));

  json alignment = metadata.value("general.alignment", json(kAlignment));
  if (!alignment.is_number_unsigned() || !std::has_single_bit(alignment.get<uint32_t>()))
    fail("'{}' is corrupt: general.alignment must be a power of two", file);
  dataStart = roundUp(std::ssize(bytes) - std::ssize(reader.rest), alignment.get<uint32_t>());
}

void writeGguf(OutputFile &file, std::span<const OutputTensor> tensors, bool headerOnly,
               const std::map<std::string, std::string> &metadata) {
  std::string header(kGgufMagic);
  auto number = [&](auto value) {
    header.append(reinterpret_cast<const char *>(&value), sizeof value);
  };
  auto text = [&](const std::string &value) {
    number(value.size());
    header += value;
  };
  number(kVersion);
  number(tensors.size());
  number(metadata.size());
  for (const auto &[key, value] : metadata) {
    text(key);
    number(uint32_t{String});
    text(value);
  }
  int64_t offset = 0;
  for (const OutputTensor &tensor : tensors) {
    auto type = std::ranges::find(tensorTypes(), tensor.type.dtype,
                                  [](const auto &entry) { return entry.second; });
    if (type == tensorTypes().end())
      fail("a GGUF file cannot hold '{}', which is {}", tensor.name, tensor.type.describe());
    text(tensor.name);
    number(static_cast<uint32_t>(tensor.type.shape.size()));
    std::for_each(tensor.type.shape.rbegin(), tensor.type.shape.rend(), number);
    number(type->first);
    number(offset);
    offset += roundUp(tensor.bytes, kAlignment);
  }
  header.resize(roundUp(std::ssize(header), kAlignment));
  file.write(header);
  for (const OutputTensor &tensor : headerOnly ? tensors.first(0) : tensors) {
    tensor.writeData(file);
    file.write(std::string(roundUp(tensor.bytes, kAlignment) - tensor.bytes, 0));
  }
}

} // namespace tenon
