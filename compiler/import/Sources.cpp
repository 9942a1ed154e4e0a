#include "compiler/import/Sources.h"

#include "runtime/Sizes.h"
#include "runtime/artifact/Tensors.h"

#include <mlir/Support/DebugStringHelper.h>

using namespace mlir;

namespace tenon {

Type typeFor(fb::Element element, MLIRContext *context) {
  using enum fb::Element;
  Builder b(context);
  switch (element) {
  case F32:
    return b.getF32Type();
  case F16:
    return b.getF16Type();
  case BF16:
    return b.getBF16Type();
  case F8E4M3:
    return b.getType<Float8E4M3FNType>();
  case F8E8M0:
    return b.getType<Float8E8M0FNUType>();
  case F4E2M1:
    return b.getType<Float4E2M1FNType>();
  case I8:
  case I32:
  case I64:
    return b.getIntegerType(8 * unitBytes(element));
  case U8:
  case U32:
    return b.getIntegerType(8 * unitBytes(element), /*isSigned=*/false);
  default:
    return b.getType<OpaqueType>(b.getStringAttr(storedType(element, {}).dtype));
  }
}

fb::Element elementOf(Type type) {
  for (fb::Element element : fb::EnumValuesElement())
    if (typeFor(element, type.getContext()) == type)
      return element;
  fail("values of type {} cannot be stored", debugString(type));
}

int64_t sourceBytes(WeightOp weight, size_t index) {
  auto type = cast<ShapedType>(weight.getSourceTypes().getType(index));
  return tensorBytes(elementOf(type.getElementType()), type.getShape().vec());
}

/// The tensor that holds a plane of one slice as it is.
static RankedTensorType tensorOf(WeightOp weight, PlaneAttr plane) {
  auto shape = llvm::to_vector(weight.getType().getShape().drop_front(weight.isSliced() ? 1 : 0));
  for (auto [extent, covered] :
       llvm::zip(llvm::reverse(shape), std::array{plane.getColumns(), plane.getRows()}))
    extent = llvm::divideCeilSigned(extent, covered);
  return RankedTensorType::get(shape, plane.getElementType());
}

static void checkHolds(const fb::SourceT &source, RankedTensorType plane) {
  int64_t width = plane.getShape().back();
  int64_t bytes =
      plane.getNumElements() / width * divideUp(width * plane.getElementTypeBitWidth(), 8);
  if (sourceBytes(source) != bytes)
    fail("tensor '{}' is {}, which cannot hold the {} of its format", source.name,
         storedType(source.element, source.shape).describe(), debugString(plane));
}

std::vector<std::unique_ptr<fb::SourceT>> describeSources(WeightOp weight) {
  SmallVector<PlaneAttr> planes;
  if (!weight.getFormat())
    planes = {PlaneAttr::get(weight.getContext(), weight.getStoredAttr().getValue(), 1, 1)};
  else if (auto format =
               SymbolTable::lookupNearestSymbolFrom<FormatOp>(weight, weight.getFormatAttr());
           format.getRead().empty())
    llvm::append_range(planes, format.getPlanes().getAsRange<PlaneAttr>());

  std::vector<std::unique_ptr<fb::SourceT>> sources;
  TupleType types = weight.getSourceTypes();
  for (auto [index, attribute] : llvm::enumerate(weight.getSources().getAsRange<SourceAttr>())) {
    auto type =
        types ? cast<RankedTensorType>(types.getType(index)) : tensorOf(weight, planes[index]);
    fb::SourceT &source = *sources.emplace_back(std::make_unique<fb::SourceT>());
    source.name = attribute.getName().str();
    source.element = elementOf(type.getElementType());
    source.shape = type.getShape().vec();
    source.mean = float(attribute.getMean().getValueAsDouble());
    source.deviation = float(attribute.getDeviation().getValueAsDouble());
    if (DenseF32ArrayAttr values = attribute.getValues())
      source.values = values.asArrayRef().vec();
    if (!source.values.empty() &&
        (source.element != fb::Element::F32 || std::ssize(source.values) != type.getNumElements()))
      fail("tensor '{}' must be of float32, with a seeded value for each element", source.name);
    if (types && index < planes.size())
      checkHolds(source, tensorOf(weight, planes[index]));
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
