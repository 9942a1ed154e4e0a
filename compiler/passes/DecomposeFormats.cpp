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

Value Decomposer::encode(Blocks blocks, FormatOp format) {
  return map(typeOf(blocks.values).clone(format.getPlane(0).getElementType()),
             {blocks.values, blocks.scales},
             [&](Scalar x, Scalar scale) { return Scalar::call(format.getEncode(), {x, scale}); });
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
  return {reshape(encode(blocks, format), shapeOf(op.getCodes())), blocks.scales};
}

Decomposer::Results Decomposer::expand(DequantizeOp op) {
  FormatOp format = formatOf(op.getFormatAttr());
  Type element = elementTypeOf(op.getResult());
  if (Value original = op.getOriginal())
    return {roundTrip(original, format, element)};
  Value codes = cutIntoBlocks(op.getCodes(), format);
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
                           op.getInPlaceAttr(), op.getStagedAttr())};
}

} // namespace tenon::algebra
