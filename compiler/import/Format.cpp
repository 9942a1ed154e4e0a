#include "compiler/import/Format.h"

using namespace mlir;

namespace tenon::models {

static void fill(Region &region, ArrayRef<Type> arguments, ArrayRef<Type> results,
                 function_ref<std::vector<Scalar>(ArrayRef<Scalar>)> body) {
  Block &block = region.emplaceBlock();
  block.addArguments(arguments, SmallVector<Location>(arguments.size(), region.getLoc()));
  std::vector<Scalar> given = body(llvm::to_vector_of<Scalar>(ValueRange(block.getArguments())));
  SmallVector<Value> values;
  for (auto [value, type] : llvm::zip_equal(given, results))
    values.push_back(value.to(type).get());
  auto b = OpBuilder::atBlockEnd(&block);
  YieldOp::create(b, region.getLoc(), values);
}

FormatOp declare(ModuleOp module, const Format &format) {
  // Formats come first in the module, so looking one up stays quick.
  if (auto known = module.lookupSymbol<FormatOp>(format.name))
    return known;
  auto b = OpBuilder::atBlockBegin(module.getBody());
  SmallVector<Attribute> planes;
  SmallVector<Type> elements;
  for (const Plane &plane : format.planes) {
    planes.push_back(b.getAttr<PlaneAttr>(plane.element, plane.rows, plane.columns));
    elements.push_back(plane.element);
  }
  auto op = FormatOp::create(b, NameLoc::get(b.getStringAttr(format.name)), format.name,
                             b.getArrayAttr(planes), uint64_t(format.codebook));
  auto fillOne = [](Region &region, ArrayRef<Type> arguments, Type result, const algebra::Body &f) {
    fill(region, arguments, result, [&](ArrayRef<Scalar> in) { return std::vector{f(in)}; });
  };
  Type f32 = b.getF32Type(), i32 = b.getI32Type();
  SmallVector<Type> decoded = elements;
  decoded[0] = format.codebook ? f32 : elements[0];
  fillOne(op.getDecode(), decoded, f32, format.decode);
  if (format.scale && format.encode) {
    fillOne(op.getScale(), f32, elements[1], *format.scale);
    fillOne(op.getEncode(), {f32, elements[1]}, decoded[0], *format.encode);
  }
  if (format.read)
    fill(op.getRead(), {i32, i32, i32}, elements,
         [&](ArrayRef<Scalar> in) { return format.read({in[0], in[1], in[2]}); });
  return op;
}

} // namespace tenon::models
