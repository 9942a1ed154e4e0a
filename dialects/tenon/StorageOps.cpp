#include "dialects/tenon/Verify.h"

using namespace mlir;
using namespace tenon::shapes;

namespace tenon {

LogicalResult FormatOp::verifyRegions() {
  Type f32 = Float32Type::get(getContext());
  auto elements = llvm::map_to_vector(getPlanes().getAsRange<PlaneAttr>(),
                                      [](PlaneAttr plane) { return plane.getElementType(); });
  Checks checks(*this);
  checks.that(!elements.empty(), "needs at least one plane")
      .signature("decode expression", getDecode(), elements, f32)
      .that(getScale().empty() == getEncode().empty(),
            "needs both 'scale' and 'encode', or neither");
  if (failed(checks) || !hasEncoder())
    return checks;

  if (elements.size() != 2 || getPlane(0).getRows() != 1 || getPlane(0).getColumns() != 1 ||
      getPlane(1).getRows() != 1)
    return emitOpError(
        "can encode only to a code for each value and a scale for each block of a row");
  return checks.signature("scale expression", getScale(), f32, elements[1])
      .signature("encode expression", getEncode(), {f32, elements[1]}, elements[0]);
}

LogicalResult WeightOp::verify() {
  if (getSources().empty())
    return emitOpError("needs a source");
  auto agrees = [&](SourceAttr source) {
    return source.getName().getValue().count("{}") == (isSliced() ? 1 : 0);
  };
  Type stored = getStored().value_or(Type());
  return Checks(*this)
      .that(getFormat().has_value() != bool(stored), "needs either a 'format' or a 'stored' type")
      .that(!stored || getSources().size() == 1, "needs a format to combine several sources")
      .that(!stored || isStorable(stored), "has a 'stored' type that no checkpoint holds")
      .that(llvm::all_of(getSources().getAsRange<SourceAttr>(), agrees),
            "needs one '{}' in every name, or in none")
      .that(getType().getRank() > (isSliced() ? 1 : 0) &&
                !llvm::is_contained(getType().getShape(), 0),
            "needs each tensor to have at least one axis, and no empty one");
}

LogicalResult WeightOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!getFormat())
    return success();
  auto format = lookup<FormatOp>(*this, symbols, getFormatAttr());
  if (!format)
    return failure();
  if (format.getPlanes().size() != getSources().size())
    return emitOpError() << "has " << getSources().size() << " sources for the "
                         << format.getPlanes().size() << " planes of " << getFormatAttr();
  for (PlaneAttr plane : format.getPlanes().getAsRange<PlaneAttr>())
    if (widthOf(*this) % plane.getColumns() != 0)
      return emitOpError() << "cannot cut " << widthOf(*this) << " values into blocks of "
                           << plane.getColumns();
  return success();
}

LogicalResult GatherOp::verify() {
  if (typeOf(getTable()).getRank() == 0)
    return emitOpError("needs a table with at least one axis");
  Type index = elementTypeOf(getIndices());
  return Checks(*this)
      .that(index.isSignlessInteger(32) || index.isSignlessInteger(64), "needs i32 or i64 indices")
      .shape("result", getResult(), join(shapeOf(getIndices()), shapeOf(getTable()).drop_front()))
      .element("result", getResult(), elementTypeOf(getTable()));
}

} // namespace tenon
