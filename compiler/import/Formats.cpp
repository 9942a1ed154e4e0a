#include "compiler/import/Formats.h"

#include <fmt/format.h>
#include <mlir/Parser/Parser.h>

namespace tenon::models {

constexpr std::string_view kFormat = R"mlir(
  tenon.format @{name} [#tenon.plane<{code}, 1, 1>, #tenon.plane<{scale}, {block}>] decode {{
  ^bb0(%code: {code}, %scale: {scale}):
    %c = arith.extf %code : {code} to f32
    %s = arith.extf %scale : {scale} to f32
    %value = arith.mulf %c, %s : f32
    tenon.yield %value : f32
  }}
)mlir";

// The scale is the least power of two that brings the peak within the codes' range: adding a full
// fraction carries into the exponent unless the fraction was zero. Its reciprocal is exact.
constexpr std::string_view kPowerOfTwoEncoder = R"mlir(
  scale {{
  ^bb0(%peak: f32):
    %floor = arith.constant {floor:.9e} : f32
    %per_code = arith.constant {perCode:.9e} : f32
    %fraction = arith.constant 0x007FFFFF : i32
    %exponent = arith.constant 0x7F800000 : i32
    %floored = arith.maxnumf %peak, %floor : f32
    %least = arith.mulf %floored, %per_code : f32
    %bits = arith.bitcast %least : f32 to i32
    %carried = arith.addi %bits, %fraction : i32
    %power_bits = arith.andi %carried, %exponent : i32
    %power = arith.bitcast %power_bits : i32 to f32
    %scale = arith.truncf %power : f32 to f8E8M0FNU
    tenon.yield %scale : f8E8M0FNU
  }} encode {{
  ^bb0(%value: f32, %scale: f8E8M0FNU):
    %one = arith.constant 1.0 : f32
    %s = arith.extf %scale : f8E8M0FNU to f32
    %reciprocal = arith.divf %one, %s : f32
    %scaled = arith.mulf %value, %reciprocal : f32
    %code = arith.truncf %scaled : f32 to {code}
    tenon.yield %code : {code}
  }}
)mlir";

// Both divisions must be true ones, because a reciprocal would move ties. The floor is 6 * 2^-9.
constexpr std::string_view kFineEncoder = R"mlir(
  scale {
  ^bb0(%peak: f32):
    %floor = arith.constant 0.01171875 : f32
    %largest = arith.constant 6.0 : f32
    %floored = arith.maxnumf %peak, %floor : f32
    %least = arith.divf %floored, %largest : f32
    %scale = arith.truncf %least : f32 to f8E4M3FN
    tenon.yield %scale : f8E4M3FN
  } encode {
  ^bb0(%value: f32, %scale: f8E4M3FN):
    %s = arith.extf %scale : f8E4M3FN to f32
    %scaled = arith.divf %value, %s : f32
    %code = arith.truncf %scaled : f32 to f4E2M1FN
    tenon.yield %code : f4E2M1FN
  }
)mlir";

mlir::OwningOpRef<mlir::ModuleOp> parseFormats(mlir::MLIRContext *context) {
  using namespace fmt::literals;
  auto format = [](std::string_view name, const char *code, const char *scale, const char *block) {
    return fmt::format(kFormat, "name"_a = name, "code"_a = code, "scale"_a = scale,
                       "block"_a = block);
  };
  auto powerOfTwo = [](const char *code, float largest, float floor) {
    return fmt::format(kPowerOfTwoEncoder, "code"_a = code, "perCode"_a = 1 / largest,
                       "floor"_a = floor);
  };
  std::string text = format(kFp8Tiles, "f8E4M3FN", "f8E8M0FNU", "32, 32");
  text += format(kFp8Rows, "f8E4M3FN", "f8E8M0FNU", "1, 32") + powerOfTwo("f8E4M3FN", 448, 1e-4F);
  text += format(kFp4Rows, "f4E2M1FN", "f8E8M0FNU", "1, 32") + powerOfTwo("f4E2M1FN", 6, 0x6p-126F);
  text += format(kFp4FineRows, "f4E2M1FN", "f8E4M3FN", "1, 16").append(kFineEncoder);
  return mlir::parseSourceString<mlir::ModuleOp>(text, context, "formats");
}

} // namespace tenon::models
