#include "runtime/checkpoint/Fill.h"

#include "runtime/Hash.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numbers>

namespace tenon {
namespace {

std::vector<double> normalQuantiles(size_t count) {
  std::vector<double> quantiles(count);
  for (size_t i = 0; i < count; ++i) {
    double share = (static_cast<double>(i) + 0.5) / static_cast<double>(count);
    double low = -8;
    double high = 8;
    for (int round = 0; round < 40; ++round) {
      double middle = (low + high) / 2;
      (std::erfc(-middle / std::numbers::sqrt2) / 2 < share ? low : high) = middle;
    }
    quantiles[i] = low;
  }
  return quantiles;
}

/// Rounds to the nearest code, ties to even, and saturates at the code `largest`.
uint32_t encodeFloat(double value, int exponentBits, int fractionBits, uint32_t largest) {
  int leastExponent = 2 - (1 << (exponentBits - 1));
  int exponent = std::max(std::ilogb(value), leastExponent);
  // A carry out of the fraction lands in the exponent, as it should.
  double code = std::nearbyint(std::ldexp(std::abs(value), fractionBits - exponent)) +
                std::ldexp(exponent - leastExponent, fractionBits);
  uint32_t sign = value < 0 ? 1U << (exponentBits + fractionBits) : 0;
  return sign | static_cast<uint32_t>(std::min<double>(code, largest));
}

uint32_t encodeInteger(double value, double least, double most) {
  return static_cast<int32_t>(std::clamp(std::nearbyint(value), least, most));
}

uint32_t encode(fb::Element element, double value) {
  switch (element) {
  case fb::Element::F32:
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  case fb::Element::F16:
    return encodeFloat(value, 5, 10, 0x7BFF);
  case fb::Element::BF16:
    return encodeFloat(value, 8, 7, 0x7F7F);
  case fb::Element::F8E4M3:
    return encodeFloat(value, 4, 3, 0x7E);
  case fb::Element::F4E2M1:
    return encodeFloat(value, 2, 1, 7);
  case fb::Element::F8E8M0:
    return value > 0 ? encodeInteger(std::log2(value) + 127, 0, 254) : 0;
  case fb::Element::I8:
    return encodeInteger(value, INT8_MIN, INT8_MAX) & 0xFFU;
  case fb::Element::U8:
    // These wrap, so that a large deviation gives even bits.
    return static_cast<uint8_t>(std::llrint(value));
  case fb::Element::U32:
    return static_cast<uint32_t>(std::llrint(value));
  case fb::Element::I32:
    return encodeInteger(value, INT32_MIN, INT32_MAX);
  case fb::Element::I64:
    // A pattern has no room for the sign of a wider integer.
    return encodeInteger(value, 0, INT32_MAX);
  default:
    fail("element type {} cannot be drawn", static_cast<int>(element));
  }
}

/// Even bits, with the scales that give a block's values this deviation and no mean.
std::string seededBlocks(fb::Element element, double deviation) {
  struct Scales {
    /// Of `d`, which `dmin` follows.
    size_t offset;
    /// Of the values, in units of `d`.
    double spread, dmin;
  };
  using enum fb::Element;
  static const std::map<fb::Element, Scales> kScales = {
      {Q4_0, {0, 4.6, 0}},  {Q5_0, {0, 9.2, 0}},   {Q8_0, {0, 74, 0}},     {Q2_K, {80, 14, 1.5}},
      {Q3_K, {108, 43, 0}}, {Q4_K, {0, 258, 7.5}}, {Q5_K, {0, 527, 15.5}}, {Q6_K, {208, 1367, 0}}};
  const Scales &scales = kScales.at(element);
  size_t size = unitBytes(element);
  std::string blocks(abi::kFillTableSize * size, 0);
  for (uint32_t i = 0; i < blocks.size(); ++i)
    blocks[i] = static_cast<char>(abi::fillHash(1U, i));
  for (size_t i = 0; i < abi::kFillTableSize; ++i) {
    double d = deviation / scales.spread * (i % 2 ? 1 : -1);
    uint32_t halves = encode(F16, d) | encode(F16, d * scales.dmin) << 16U;
    std::memcpy(&blocks[i * size + scales.offset], &halves, scales.dmin > 0 ? 4 : 2);
  }
  return blocks;
}

} // namespace

FillTable::FillTable(const fb::SourceT &source) : unit(unitBytes(source.element)) {
  if (unitValues(source.element) > 1) {
    blocks = seededBlocks(source.element, source.deviation);
    return;
  }
  // A byte of two elements has every pair of the coarser quantiles, so the two are independent.
  constexpr size_t kCoarse = 64;
  static_assert(kCoarse * kCoarse == abi::kFillTableSize);
  static const std::vector<double> fine = normalQuantiles(abi::kFillTableSize);
  static const std::vector<double> coarse = normalQuantiles(kCoarse);
  auto at = [&](double z) { return encode(source.element, source.mean + source.deviation * z); };
  if (source.element == fb::Element::I64) {
    // These are indices, which should stay in range and be used evenly.
    for (size_t i = 0; i < patterns.size(); ++i)
      patterns[i] =
          at(std::numbers::sqrt3 * (static_cast<double>(2 * i + 1) / abi::kFillTableSize - 1));
    return;
  }
  for (size_t i = 0; i < patterns.size(); ++i)
    patterns[i] = source.element == fb::Element::F4E2M1
                      ? at(coarse[i % kCoarse]) | at(coarse[i / kCoarse]) << 4U
                      : at(fine[i]);
}

void FillTable::fill(uint32_t key, std::span<char> part, int64_t offset) const {
  const char *table =
      blocks.empty() ? reinterpret_cast<const char *>(patterns.data()) : blocks.data();
  size_t stride = blocks.empty() ? sizeof patterns[0] : unit;
  // A size that is known here makes the copy one move.
  auto copy = [&](auto size) {
    auto index = static_cast<uint32_t>(offset / unit);
    for (size_t at = 0; at < part.size(); at += unit)
      std::memcpy(&part[at], table + abi::fillHash(key, index++) % abi::kFillTableSize * stride,
                  size);
  };
  if (unit == 1)
    return copy(std::integral_constant<size_t, 1>());
  if (unit == 2)
    return copy(std::integral_constant<size_t, 2>());
  if (!blocks.empty())
    return copy(stride);
  // An eight-byte unit has a pattern in its low half.
  std::ranges::fill(part, 0);
  copy(std::integral_constant<size_t, 4>());
}

std::string_view givenValues(const fb::SourceT &source) {
  if (source.element == fb::Element::QuantState)
    return {reinterpret_cast<const char *>(&source.mean), sizeof source.mean};
  return {reinterpret_cast<const char *>(source.values.data()),
          sizeof(float) * source.values.size()};
}

uint32_t fillKey(uint64_t seed, std::string_view tensorName, int64_t piece) {
  return static_cast<uint32_t>(xxh3(std::format("{}#{}", tensorName, piece), seed));
}

std::unordered_map<std::string, const fb::SourceT *> fillSources(const WeightList &weights) {
  std::unordered_map<std::string, const fb::SourceT *> sources;
  for (const auto &weight : weights)
    for (const auto &source : weight->sources)
      for (int slice = 0; slice < weight->slices; ++slice)
        sources.try_emplace(sourceName(*source, slice), source.get());
  return sources;
}

} // namespace tenon
