#include "dialects/tenon/Verify.h"

using namespace mlir;
using namespace tenon::shapes;

namespace tenon {

LogicalResult FormatOp::verifyRegions() {
  Type f32 = Float32Type::get(getContext()), i32 = IntegerType::get(getContext(), 32);
  auto elements = llvm::map_to_vector(getPlanes().getAsRange<PlaneAttr>(),
                                      [](PlaneAttr plane) { return plane.getElementType(); });
  if (elements.empty())
    return emitOpError("needs at least one plane");
  SmallVector<Type> decoded = elements;
  decoded[0] = getCodebook() ? f32 : elements[0];
  auto fillsBytes = [](Type type) { return llvm::isPowerOf2_32(type.getIntOrFloatBitWidth()); };
  auto isRead = [](Region *region) { return !region->getOps<ReadOp>().empty(); };
  unsigned codeBits = elements[0].getIntOrFloatBitWidth();
  Checks checks(*this);
  checks
      .that(!getCodebook() ||
                (elements[0].isInteger() && codeBits <= 8 && getCodebook() == 1U << codeBits),
            "needs codes of up to 8 bits, and an entry of its codebook for each")
      .signature("decode expression", getDecode(), decoded, f32)
      .that(getScale().empty() == getEncode().empty(),
            "needs both 'scale' and 'encode', or neither")
      .that(llvm::none_of(getRegions().drop_back(), isRead),
            "can use 'tenon.read' only in its 'read' expression");
  if (getRead().empty())
    checks.that(llvm::all_of(elements, fillsBytes),
                "needs a 'read' expression for planes that do not fill bytes evenly");
  else
    checks.signature("read expression", getRead(), {i32, i32, i32}, elements);
  if (failed(checks) || !hasEncoder())
    return checks;

  if (elements.size() != 2 || getPlane(0).getRows() != 1 || getPlane(0).getColumns() != 1 ||
      getPlane(1).getRows() != 1)
    return emitOpError(
        "can encode only to a code for each value and a scale for each block of a row");
  return checks
      .that(llvm::all_of(elements, [](Type type) { return isStorable(type) || type.isInteger(4); }),
            "can encode only to planes of 4, 8 or more bits")
      .signature("scale expression", getScale(), f32, elements[1])
      .signature("encode expression", getEncode(), {f32, elements[1]}, decoded[0]);
}

LogicalResult WeightOp::verify() {
  if (getSources().empty())
    return emitOpError("needs a source");
  auto agrees = [&](SourceAttr source) {
    return source.getName().getValue().count("{}") == (isSliced() ? 1 : 0);
  };
  TupleType types = getSourceTypes();
  Type stored = types ? Type() : getStored().value_or(Type());
  auto isWhole = [](Type type) {
    return isa<RankedTensorType>(type) && cast<ShapedType>(type).hasStaticShape();
  };
  return Checks(*this)
      .that(getFormat().has_value() != bool(stored), "needs either a 'format' or a 'stored' type")
      .that(!stored || getSources().size() == 1, "needs a format to combine several sources")
      .that(!stored || isStorable(stored), "has a 'stored' type that no checkpoint holds")
      .that(!types || (types.size() == getSources().size() && llvm::all_of(types, isWhole)),
            "needs 'stored' to have a tensor type for each source")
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
  TupleType types = getSourceTypes();
  bool reads = !format.getRead().empty();
  if (!types && (reads || format.getCodebook()))
    return emitOpError() << "needs the 'stored' types of its sources, for " << getFormatAttr();
  size_t needed = reads ? 0 : format.getPlanes().size();
  for (ReadOp read : format.getRead().getOps<ReadOp>())
    needed = std::max<size_t>(needed, read.getSource() + 1);
  needed += format.getCodebook() ? 1 : 0;
  if (types ? getSources().size() < needed : getSources().size() != needed)
    return emitOpError() << "has " << getSources().size() << " sources, but " << getFormatAttr()
                         << " needs " << needed;
  Type table = RankedTensorType::get(int64_t(format.getCodebook()), Float32Type::get(getContext()));
  if (format.getCodebook() && types.getTypes().back() != table)
    return emitOpError() << "needs its last source, the codebook, to be " << table;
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
