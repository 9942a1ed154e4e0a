// GGUF's blocks. A plane's element is named by its byte within the block, its lowest bit there and
// its count of bits.
#include "compiler/import/Formats.h"
#include "runtime/artifact/Tensors.h"

#include <bit>

using namespace mlir;

namespace tenon::models {
namespace {

using Elements = std::vector<Scalar>;

/// The block that holds a value.
struct Block {
  Block(const Place &at, fb::Element type)
      : i(at.column & (unitValues(type) - 1)),
        start((at.flat() >> std::countr_zero(unsigned(unitValues(type)))) * unitBytes(type)) {}

  Scalar bits(Scalar byte, Scalar::Operand shift, int count) const {
    return Place::bits(0, start + Place::wide(byte), shift, count);
  }
  Scalar half(int byte) const {
    return Place::element(0, Float16Type::get(i.get().getContext()), (start + byte) >> 1);
  }
  /// A field of `count` bits, where `run` bytes hold the lowest field of as many values, then the
  /// next field of the next values, and so on. The planes of most types are laid out like this.
  Scalar field(int first, int run, int count, Scalar index) const {
    int perRun = 8 * run / count;
    return bits(index / perRun * run + index % run + first, index % perRun / run * count, count);
  }
  Scalar field(int first, int run, int count) const { return field(first, run, count, i); }

  /// Q4_K's and Q5_K's six bits of a scale or a minimum. The last four of each take their high bits
  /// from the first four.
  Scalar sixBits(bool minimum) const {
    Scalar j = i / 32, own = j % 4 + (minimum ? 8 : 4);
    return where(j < 4, bits(own, 0, 6), bits(j + 8, minimum ? 4 : 0, 4) + bits(own, 6, 2) * 16);
  }

  /// The value's place in the block, and the block's in the tensor.
  Scalar i, start;
};

} // namespace

Format ggufFormat(MLIRContext *context, fb::Element type) {
  Builder b(context);
  auto integers = [&](unsigned bits, int64_t each = 1) {
    return Plane{b.getIntegerType(bits), 1, each};
  };
  Plane d{b.getF16Type(), 1, unitValues(type)};
  auto format = [&](std::vector<Plane> planes, const algebra::Body &decode, auto read) {
    return Format{StringRef(storedType(type, {}).dtype).lower(), std::move(planes), decode,
                  [=](const Place &at) { return read(Block(at, type)); }};
  };
  auto scaled = [](double zero) {
    return [=](Scalar q, Scalar d) { return (number(q) - zero) * d; };
  };
  auto scaledTwice = [f32 = b.getF32Type()](double zero) {
    return
        [=](Scalar q, Scalar scale, Scalar d) { return (number(q) - zero) * (d * scale.to(f32)); };
  };
  auto withMinimum = [](Scalar q, Scalar scale, Scalar minimum, Scalar d, Scalar dmin) {
    return number(q) * (d * number(scale)) - dmin * number(minimum);
  };

  switch (type) {
    using enum fb::Element;
  case Q4_0:
    return format({integers(4), d}, scaled(8),
                  [](const Block &k) { return Elements{k.field(2, 16, 4), k.half(0)}; });
  case Q5_0:
    return format({integers(5), d}, scaled(16), [](const Block &k) {
      return Elements{k.field(6, 16, 4) + k.field(2, 1, 1) * 16, k.half(0)};
    });
  case Q8_0:
    return format({integers(8), d}, scaled(128),
                  [](const Block &k) { return Elements{k.field(2, 32, 8) ^ 128, k.half(0)}; });
  case Q2_K:
    return format({integers(2), integers(4, 16), integers(4, 16), d, d}, withMinimum,
                  [](const Block &k) {
                    return Elements{k.field(16, 32, 2), k.bits(k.i / 16, 0, 4),
                                    k.bits(k.i / 16, 4, 4), k.half(80), k.half(82)};
                  });
  case Q3_K:
    return format({integers(3), integers(8, 16), d}, scaledTwice(4), [](const Block &k) {
      Scalar scale = k.field(96, 8, 4, k.i / 16) + k.field(104, 4, 2, k.i / 16) * 16;
      return Elements{k.field(32, 32, 2) + k.field(0, 32, 1) * 4, scale - 32, k.half(108)};
    });
  case Q4_K:
    return format({integers(4), integers(8, 32), integers(8, 32), d, d}, withMinimum,
                  [](const Block &k) {
                    return Elements{k.field(16, 32, 4), k.sixBits(false), k.sixBits(true),
                                    k.half(0), k.half(2)};
                  });
  case Q5_K:
    return format({integers(5), integers(8, 32), integers(8, 32), d, d}, withMinimum,
                  [](const Block &k) {
                    return Elements{k.field(48, 32, 4) + k.field(16, 32, 1) * 16, k.sixBits(false),
                                    k.sixBits(true), k.half(0), k.half(2)};
                  });
  case Q6_K:
    return format({integers(6), integers(8, 16), d}, scaledTwice(32), [](const Block &k) {
      return Elements{k.field(0, 64, 4) + k.field(128, 32, 2) * 16, k.field(192, 16, 8, k.i / 16),
                      k.half(208)};
    });
  default:
    llvm_unreachable("not a type of block");
  }
}

} // namespace tenon::models
