#include "compiler/import/Sources.h"

#include "runtime/Error.h"

#include <mlir/Support/DebugStringHelper.h>

using namespace mlir;

namespace tenon {

fb::Element elementOf(Type type) {
  using enum fb::Element;
  Builder b(type.getContext());
  const std::pair<Type, fb::Element> elements[] = {{b.getF32Type(), F32},
                                                   {b.getF16Type(), F16},
                                                   {b.getBF16Type(), BF16},
                                                   {b.getType<Float8E4M3FNType>(), F8E4M3},
                                                   {b.getType<Float8E8M0FNUType>(), F8E8M0},
                                                   {b.getType<Float4E2M1FNType>(), F4E2M1},
                                                   {b.getI8Type(), I8},
                                                   {b.getI32Type(), I32},
                                                   {b.getI64Type(), I64}};
  for (auto [candidate, element] : elements)
    if (candidate == type)
      return element;
  fail("values of type {} cannot be stored", debugString(type));
}

static PlaneAttr planeOf(WeightOp weight, unsigned index) {
  if (std::optional<Type> stored = weight.getStored())
    return PlaneAttr::get(weight.getContext(), *stored, 1, 1);
  return SymbolTable::lookupNearestSymbolFrom<FormatOp>(weight, weight.getFormatAttr())
      .getPlane(index);
}

std::vector<std::unique_ptr<fb::SourceT>> describeSources(WeightOp weight) {
  std::vector<std::unique_ptr<fb::SourceT>> sources;
  for (auto [index, attribute] : llvm::enumerate(weight.getSources().getAsRange<SourceAttr>())) {
    PlaneAttr plane = planeOf(weight, index);
    fb::SourceT &source = *sources.emplace_back(std::make_unique<fb::SourceT>());
    source.name = attribute.getName().str();
    source.element = elementOf(plane.getElementType());
    source.mean = float(attribute.getMean().getValueAsDouble());
    source.deviation = float(attribute.getDeviation().getValueAsDouble());
    source.shape = weight.getType().getShape().drop_front(weight.isSliced() ? 1 : 0).vec();
    for (auto [extent, covered] :
         llvm::zip(llvm::reverse(source.shape), std::array{plane.getColumns(), plane.getRows()}))
      extent = llvm::divideCeilSigned(extent, covered);
  }
  return sources;
}

std::vector<std::unique_ptr<fb::WeightT>> listWeights(ModuleOp model) {
  std::vector<std::unique_ptr<fb::WeightT>> weights;
  DenseSet<std::pair<Attribute, Type>> seen;
  model.walk([&](WeightOp op) {
    if (!seen.insert({op->getPropertiesAsAttribute(), op.getType()}).second)
      return;
    fb::WeightT &weight = *weights.emplace_back(std::make_unique<fb::WeightT>());
    weight.sources = describeSources(op);
    weight.slices = op.isSliced() ? int32_t(op.getType().getDimSize(0)) : 1;
  });
  return weights;
}

} // namespace tenon
