// Quantizers. The arithmetic is the format's own; only the loops are written here.
#include "compiler/passes/Decomposer.h"

using namespace mlir;
using namespace tenon::shapes;

namespace tenon::algebra {

FormatOp Decomposer::formatOf(FlatSymbolRefAttr name) const {
  return symbols.lookup<FormatOp>(name.getAttr());
}

Value Decomposer::cutIntoBlocks(Value rows, FormatOp format) {
  int64_t size = format.getBlockSize();
  return reshape(rows, withLast(rows, {widthOf(rows) / size, size}));
}

Decomposer::Blocks Decomposer::measure(Value rows, FormatOp format) {
  Value blocks = cutIntoBlocks(rows, format);
  Value peaks =
      reduce(Fold::Max, shapeOf(blocks), getF32Type(), {blocks}, [](Scalar x) { return abs(x); });
  Value scales = map(typeOf(peaks).clone(format.getPlane(1).getElementType()), {peaks},
                     [&](Scalar peak) { return Scalar::call(format.getScale(), peak); });
  return {blocks, scales};
}

Value Decomposer::lookUp(Value codebook, Value indices) {
  return GatherOp::create(*this, typeOf(indices).clone(getF32Type()), codebook, indices);
}

Value Decomposer::nearestOfFew(Value codebook, Value targets) {
  SmallVector<Read> reads{targets};
  for (int64_t i = 0; i < widthOf(codebook); ++i)
    reads.push_back({codebook, fixed(i)});
  return map(typeOf(targets).clone(getI32Type()), reads, [](ArrayRef<Scalar> in) {
    Scalar least = abs(in[0] - in[1]), best = in[0].make<arith::ConstantIntOp>(0, 32);
    for (int64_t i = 1; i + 1 < std::ssize(in); ++i) {
      Scalar distance = abs(in[0] - in[i + 1]);
      best = where(distance < least, best.constant(i), best);
      least = least.atMost(distance);
    }
    return best;
  });
}

/// A search of the entries themselves. A table of equal bins could not part those near zero.
Value Decomposer::nearestOfSorted(Value codebook, Value targets) {
  Type type = typeOf(targets).clone(getI32Type());
  auto offset = [&](Value indices, int64_t step) {
    return map(type, {indices}, [&](Scalar index) { return index + step; });
  };
  // The last entry that is not above the target, or the first.
  Value below = map(type, {targets}, [](Scalar x) { return x.make<arith::ConstantIntOp>(0, 32); });
  for (int64_t step = widthOf(codebook) / 2; step > 0; step /= 2)
    below = map(type, {targets, lookUp(codebook, offset(below, step)), below},
                [&](Scalar x, Scalar entry, Scalar i) { return where(entry > x, i, i + step); });
  return map(type, {targets, lookUp(codebook, below), lookUp(codebook, offset(below, 1)), below},
             [](Scalar x, Scalar low, Scalar high, Scalar i) {
               return where(abs(high - x) < abs(x - low), i + 1, i);
             });
}

Value Decomposer::encode(Blocks blocks, FormatOp format, Value codebook) {
  constexpr int64_t kMostUnsorted = 16;
  Type code = format.getPlane(0).getElementType();
  Value codes = map(
      typeOf(blocks.values).clone(codebook ? getF32Type() : code), {blocks.values, blocks.scales},
      [&](Scalar x, Scalar scale) { return Scalar::call(format.getEncode(), {x, scale}); });
  if (!codebook)
    return codes;
  return convert(widthOf(codebook) <= kMostUnsorted ? nearestOfFew(codebook, codes)
                                                    : nearestOfSorted(codebook, codes),
                 code);
}

/// The codes never leave the body, so they are never stored.
Value Decomposer::roundTrip(Value rows, FormatOp format, Type element) {
  auto [blocks, scales] = measure(rows, format);
  Value rounded = map(typeOf(blocks).clone(element), {blocks, scales}, [&](Scalar x, Scalar scale) {
    return Scalar::call(format.getDecode(), {Scalar::call(format.getEncode(), {x, scale}), scale});
  });
  return reshape(rounded, shapeOf(rows));
}

Decomposer::Results Decomposer::expand(QuantizeOp op) {
  FormatOp format = formatOf(op.getFormatAttr());
  Blocks blocks = measure(op.getInput(), format);
  return {reshape(encode(blocks, format, op.getCodebook()), shapeOf(op.getCodes())), blocks.scales};
}

Decomposer::Results Decomposer::expand(DequantizeOp op) {
  FormatOp format = formatOf(op.getFormatAttr());
  Type element = elementTypeOf(op.getResult());
  if (Value original = op.getOriginal(); original && !op.getCodebook())
    return {roundTrip(original, format, element)};
  Value codes = cutIntoBlocks(op.getCodes(), format);
  if (op.getCodebook())
    codes = lookUp(op.getCodebook(), map(typeOf(codes).clone(getI32Type()), {codes},
                                         [](Scalar code) { return code.withoutSign(); }));
  Value values =
      map(typeOf(codes).clone(element), {codes, op.getScales()},
          [&](ArrayRef<Scalar> planes) { return Scalar::call(format.getDecode(), planes); });
  return {reshape(values, shapeOf(op.getResult()))};
}

Decomposer::Results Decomposer::expand(CommitOp op) {
  auto cache = symbols.lookup<CacheOp>(op.getCache());
  SmallVector<Value> planes = op.getRows();
  if (cache.getFormat() && planes.size() == 1) {
    FormatOp format = formatOf(cache.getFormatAttr());
    Blocks blocks = measure(reshape(planes[0], {kRows, rowSizeOf(planes[0])}), format);
    planes = {encode(blocks, format), blocks.scales};
  }
  return {CommitOp::create(*this, op.getType(), planes, op.getCacheAttr(), op.getStep(),
                           op.getInPlaceAttr(), op.getStagedAttr(), op.getScratchAttr())};
}

} // namespace tenon::algebra
