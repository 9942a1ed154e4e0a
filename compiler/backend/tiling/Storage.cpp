#include "compiler/backend/tiling/Storage.h"

namespace tenon::backend {

Storage::Storage(FlatSymbolRefAttr name, Type stored, Type element, const SymbolTable &symbols)
    : element(element), format(name ? symbols.lookup<FormatOp>(name.getAttr()) : nullptr) {
  if (format)
    llvm::append_range(planes, format.getPlanes().getAsRange<PlaneAttr>());
  else
    planes.push_back(PlaneAttr::get(element.getContext(), stored, 1, 1));
}

Storage::Storage(WeightOp weight, const SymbolTable &symbols)
    : Storage(weight.getFormatAttr(), weight.getStored().value_or(Type()), elementOf(weight),
              symbols) {}

Storage::Storage(CacheOp cache, const SymbolTable &symbols)
    : Storage(cache.getFormatAttr(), cast<ShapedType>(cache.getRow()).getElementType(),
              cast<ShapedType>(cache.getRow()).getElementType(), symbols) {}

bool Storage::isScaledFloat() const {
  if (planes.size() != 2 || planes[0].getRows() * planes[0].getColumns() != 1 ||
      !isa<Float8E4M3FNType, Float4E2M1FNType>(planes[0].getElementType()) ||
      !isa<Float8E8M0FNUType, Float8E4M3FNType>(planes[1].getElementType()))
    return false;
  Block &body = FormatOp(format).getDecode().front();
  auto product = body.getTerminator()->getOperand(0).getDefiningOp<arith::MulFOp>();
  auto widened = [&](Value factor) {
    auto extend = factor.getDefiningOp<arith::ExtFOp>();
    return extend && isa<BlockArgument>(extend.getIn()) ? extend.getIn() : Value();
  };
  return product && widened(product.getLhs()) && widened(product.getRhs()) &&
         widened(product.getLhs()) != widened(product.getRhs());
}

Val Storage::decodeUnrounded(ArrayRef<Val> bits, LookUp lookUp) const {
  SmallVector<Val> values;
  for (auto [plane, pattern] : llvm::zip_equal(planes, bits))
    values.push_back(widen(pattern, plane.getElementType()));
  if (!format)
    return planes[0].getElementType() == element ? values[0] : roundTo(values[0], element);
  if (codebookEntries() > 0)
    values[0] = lookUp(values[0]);
  return evaluateBlock(values[0].owner(), FormatOp(format).getDecode().front(), values,
                       values[0].lanes());
}

Val Storage::decode(ArrayRef<Val> bits, LookUp lookUp) const {
  Val value = decodeUnrounded(bits, lookUp);
  return !format || (isScaledFloat() && element.isBF16()) ? value : roundTo(value, element);
}

bool Storage::hasFastPairs() const {
  return isScaledFloat() && planes[1].getColumns() % (32 / bitsOf(planes[0].getElementType())) == 0;
}

int64_t Storage::deficit() const { return bitsOf(planes[0].getElementType()) == 4 ? 126 : 120; }

Val Storage::scalePairs(Val moved, Val scales) const {
  Val values = multiplyPairs(moved, powerPair(moved.owner().i32(127 + deficit())));
  Val scale = widen(scales, planes[1].getElementType()).asBits();
  return multiplyPairs(values, scale | (scale >> 16));
}

int64_t Storage::rowBytes(size_t plane, int64_t columns) const {
  return bytesOf(planes[plane].getElementType(), ceilDiv(columns, planes[plane].getColumns()));
}

int64_t Storage::planeBytes(size_t plane, ArrayRef<int64_t> shape) const {
  SmallVector<int64_t> extents = {1, 1};
  llvm::append_range(extents, shape);
  int64_t width = extents.pop_back_val(), height = extents.pop_back_val();
  return llvm::product_of(extents) * ceilDiv(height, planes[plane].getRows()) *
         rowBytes(plane, width);
}

Val Storage::gatherPlane(size_t plane, Val base, int64_t width, ArrayRef<Index> columns,
                         int64_t height) const {
  PlaneAttr layout = planes[plane];
  int64_t stride = ceilDiv(width, layout.getColumns());
  Columns places = mapColumns(columns, [&](const Index &column) {
    if (layout.getRows() * layout.getColumns() == 1)
      return column;
    Index line = column / width;
    line = line / height * ceilDiv(height, layout.getRows()) + line % height / layout.getRows();
    return line * stride + column % width / layout.getColumns();
  });
  return gatherBits(base, layout.getElementType(), places, stride);
}

} // namespace tenon::backend
