#include "compiler/import/Formats.h"

#include <format>
#include <mlir/Support/DebugStringHelper.h>

#include <cfloat>
#include <numeric>

using namespace mlir;

namespace tenon::models {

constexpr double kLargestE4M3 = 448, kLargestE2M1 = 6;

static Scalar product(Scalar code, Scalar scale) { return code * scale; }
/// A true division, because a reciprocal would move ties.
static Scalar quotient(Scalar value, Scalar scale) { return value / scale; }

static std::string describe(const Plane &plane) {
  return std::format("{}_{}x{}", debugString(plane.element), plane.rows, plane.columns);
}

Format scaledFloats(Type code, Plane scales) {
  return {std::format("fp{}_by_{}", code.getIntOrFloatBitWidth(), describe(scales)),
          {{code}, scales},
          product};
}

/// The scale is the least power of two that brings the peak within the codes' range: adding a full
/// fraction carries into the exponent unless the fraction was zero. Its reciprocal is exact.
static void addPowerOfTwoEncoder(Format &format, double largest, double floor) {
  format.scale = [=](Scalar peak) {
    Type f32 = peak.get().getType(), i32 = IntegerType::get(f32.getContext(), 32);
    Scalar bits = (peak.atLeast(floor) * (1 / largest)).bitcast(i32);
    return ((bits + 0x007FFFFF) & 0x7F800000).bitcast(f32);
  };
  format.encode = [](Scalar value, Scalar scale) { return value * (value.constant(1.0) / scale); };
}

Format namedFormat(MLIRContext *context, StringRef name) {
  Type e4m3 = Float8E4M3FNType::get(context), e2m1 = Float4E2M1FNType::get(context);
  Plane powers{Float8E8M0FNUType::get(context), name == kFp8Tiles ? 32 : 1, 32};
  Format format = scaledFloats(name == kFp8Tiles || name == kFp8Rows ? e4m3 : e2m1,
                               name == kFp4FineRows ? Plane{e4m3, 1, 16} : powers);
  format.name = name;
  if (name == kFp8Rows) {
    addPowerOfTwoEncoder(format, kLargestE4M3, 1e-4);
  } else if (name == kFp4Rows) {
    addPowerOfTwoEncoder(format, kLargestE2M1, 0x6p-126);
  } else if (name == kFp4FineRows) {
    format.scale = [](Scalar peak) { return peak.atLeast(0x6p-9) / kLargestE2M1; };
    format.encode = quotient;
  }
  return format;
}

Format fp8Encoder(MLIRContext *context, int64_t block) {
  Format format =
      scaledFloats(Float8E4M3FNType::get(context), {Float32Type::get(context), 1, block});
  format.scale = [](Scalar peak) { return (peak / kLargestE4M3).atLeast(double(FLT_MIN)); };
  format.encode = quotient;
  return format;
}

Format nvfp4(MLIRContext *context, bool divides) {
  Builder b(context);
  Type e2m1 = b.getType<Float4E2M1FNType>(), e4m3 = b.getType<Float8E4M3FNType>();
  Type f32 = b.getF32Type(), i4 = b.getI4Type();
  return {divides ? "nvfp4_divided" : "nvfp4",
          {{e2m1}, {e4m3, 1, 16}, {f32, 16, 256}},
          [](Scalar code, Scalar scale, Scalar all) { return code * (scale * all); },
          [=](const Place &at) -> std::vector<Scalar> {
            Scalar all = Place::element(2, f32, at.row.constant(int64_t{0}));
            return {Place::bits(0, at.flat() >> 1, (at.column & 1) * 4, 4).to(i4).bitcast(e2m1),
                    Place::element(1, e4m3, at.flat() >> 4),
                    divides ? all.constant(1.0) / all : all};
          }};
}

Format int4(Plane scales, bool hasZeros) {
  Builder b(scales.element.getContext());
  Plane codes{b.getI4Type()};
  if (!hasZeros)
    return {"int4_by_" + describe(scales), {codes, scales}, [](Scalar code, Scalar scale) {
              return (number(code) - 8.0) * scale;
            }};
  return {
      "int4_with_zeros_by_" + describe(scales),
      {codes, scales, {codes.element, 1, scales.columns}},
      [](Scalar code, Scalar scale, Scalar zero) { return (number(code) - number(zero)) * scale; },
      [=](const Place &at) -> std::vector<Scalar> {
        Scalar groups = at.width / scales.columns, group = at.column / scales.columns;
        // A word has the zero points of eight rows.
        Scalar word = Place::wide(at.row >> 3) * Place::wide(groups) + Place::wide(group);
        return {Place::bits(0, at.flat() >> 1, (at.column & 1) * 4, 4),
                Place::element(1, scales.element, at.flat() / scales.columns),
                Place::bits(2, word * 4 + Place::wide((at.row & 7) >> 1), (at.row & 1) * 4, 4)};
      }};
}

Format codebookFormat(MLIRContext *context, int64_t bits, int64_t block, int64_t nested,
                      int64_t width) {
  Builder b(context);
  Type f32 = b.getF32Type(), i32 = b.getI32Type();
  auto read = [=](const Place &at) -> std::vector<Scalar> {
    Scalar i = at.flat(), own = i / block;
    // The first of two values is in the high half of their byte.
    Scalar code =
        bits == 8 ? Place::bits(0, i, 0, 8) : Place::bits(0, i >> 1, ((i.to(i32) & 1) ^ 1) * 4, 4);
    if (nested == 0)
      return {code, Place::element(1, f32, own)};
    return {code, Place::element(3, f32, Place::bits(1, own, 0, 8)) *
                          Place::element(2, f32, own / nested) +
                      Place::element(4, f32, i.constant(int64_t{0}))};
  };
  // A block may cross rows, and its scale is then kept for each part.
  int64_t part = std::gcd(block, width);
  return {
      .name = std::format("codebook{}_{}{}{}", bits, block,
                          nested ? std::format("_nested{}", nested) : "",
                          part < block ? std::format("_in{}", part) : ""),
      .planes = {{b.getIntegerType(bits)}, {f32, 1, part}},
      .decode = product,
      .read = read,
      .codebook = int64_t{1} << bits,
      .scale = algebra::identity,
      .encode = [](Scalar value, Scalar scale) { return value / scale.atLeast(double(FLT_MIN)); }};
}

std::vector<float> standardCodebook(StringRef kind) {
  if (kind == "nf4")
    return {-1.0F,         -0.696192801F, -0.525073051F,  -0.394917488F,
            -0.284441382F, -0.18477343F,  -0.0910500363F, 0.0F,
            0.0795802996F, 0.160930201F,  0.246112302F,   0.337915242F,
            0.440709829F,  0.562617004F,  0.722956836F,   1.0F};
  std::vector<float> entries;
  if (kind == "fp4") {
    for (float sign : {1.0F, -1.0F})
      for (float twelfths : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F})
        entries.push_back(sign * twelfths / 12);
    return entries;
  }
  // Each decade has twice the entries of the one below, in the middles of equal parts.
  entries = {0, 1};
  for (int decade = 0; decade < 7; ++decade)
    for (int part = 0; part < 1 << decade; ++part)
      for (double sign : {1, -1})
        entries.push_back(
            float(sign * std::pow(10, decade - 6) * (0.1 + 0.9 * (part + 0.5) / (1 << decade))));
  llvm::sort(entries);
  return entries;
}

} // namespace tenon::models
