#include "runtime/checkpoint/Fill.h"

#include "runtime/Hash.h"

#include <bit>
#include <cmath>
#include <cstring>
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
  case fb::Element::I32:
    return encodeInteger(value, INT32_MIN, INT32_MAX);
  case fb::Element::I64:
    // A pattern has no room for the sign of a wider integer.
    return encodeInteger(value, 0, INT32_MAX);
  }
  fail("element type {} is unknown", static_cast<int>(element));
}

template <typename Unit>
void fillUnits(const FillTable &table, uint32_t key, std::span<char> piece) {
  for (size_t i = 0; i < piece.size() / sizeof(Unit); ++i) {
    uint32_t draw = abi::fillHash(key, static_cast<uint32_t>(i)) % abi::kFillTableSize;
    auto unit = static_cast<Unit>(table.patterns[draw]);
    std::memcpy(&piece[i * sizeof unit], &unit, sizeof unit);
  }
}

} // namespace

FillTable::FillTable(const fb::SourceT &source) : unit(unitBytes(source.element)) {
  // A byte of two elements has every pair of the coarser quantiles, so the two are independent.
  constexpr size_t kCoarse = 64;
  static_assert(kCoarse * kCoarse == abi::kFillTableSize);
  static const std::vector<double> fine = normalQuantiles(abi::kFillTableSize);
  static const std::vector<double> coarse = normalQuantiles(kCoarse);
  auto at = [&](double z) { return encode(source.element, source.mean + source.deviation * z); };
  for (size_t i = 0; i < patterns.size(); ++i)
    patterns[i] = source.element == fb::Element::F4E2M1
                      ? at(coarse[i % kCoarse]) | at(coarse[i / kCoarse]) << 4U
                      : at(fine[i]);
}

void FillTable::fill(uint32_t key, std::span<char> piece) const {
  switch (unit) {
  case 1:
    return fillUnits<uint8_t>(*this, key, piece);
  case 2:
    return fillUnits<uint16_t>(*this, key, piece);
  case 4:
    return fillUnits<uint32_t>(*this, key, piece);
  default:
    return fillUnits<uint64_t>(*this, key, piece);
  }
}

uint32_t fillKey(uint64_t seed, std::string_view tensorName, int64_t piece) {
  return static_cast<uint32_t>(xxh3(fmt::format("{}#{}", tensorName, piece), seed));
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
