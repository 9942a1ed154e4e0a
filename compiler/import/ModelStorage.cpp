// The part of ModelBuilder that names weights and declares formats and caches.
#include "compiler/import/ModelBuilder.h"

#include "compiler/import/Formats.h"
#include "compiler/import/Sources.h"
#include "runtime/checkpoint/Checkpoint.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;
using namespace tenon::shapes;

namespace tenon::models {

static SourceAttr sourceOf(Builder &b, const Name &name, Moments moments,
                           ArrayRef<float> values = {}) {
  return b.getAttr<SourceAttr>(b.getStringAttr(name.text), b.getF64FloatAttr(moments.mean),
                               b.getF64FloatAttr(moments.deviation),
                               values.empty() ? nullptr : b.getDenseF32ArrayAttr(values));
}

static Location locationOf(Builder &b, const Name &name) {
  StringRef text = name.text;
  text.consume_back(".weight");
  return NameLoc::get(b.getStringAttr(text));
}

bool ModelBuilder::holds(const Name &name) const {
  return source.checkpoint && source.checkpoint->find(name.text);
}

Value ModelBuilder::weight(const Name &name, ArrayRef<int64_t> shape, Moments moments,
                           Type element) {
  StoredWeight stored = (source.artifact.gguf ? findInGguf : findInSafetensors)(
      source, {name.text, elementOf(element == bf16 ? releasedType : element), shape, moments});
  // GGUF widens vectors, and some then hold more than bfloat16 can.
  if (source.artifact.gguf && shape.size() == 1)
    element = f32;
  SmallVector<Attribute> sources;
  SmallVector<Type> types;
  for (const StoredWeight::Tensor &tensor : stored.tensors) {
    sources.push_back(sourceOf(*this, Twine(tensor.name), tensor.moments, tensor.values));
    types.push_back(tensorOf(tensor.shape, typeFor(tensor.element, getContext())));
  }
  return WeightOp::create(
      *this, locationOf(*this, name), tensorOf(shape, element), getArrayAttr(sources),
      stored.format ? SymbolRefAttr::get(declare(source.module, *stored.format)) : nullptr,
      TypeAttr::get(stored.format ? getTupleType(types) : getElementTypeOrSelf(types[0])));
}

Value ModelBuilder::quantizedWeight(const Name &name, ArrayRef<int64_t> shape, StringRef format,
                                    double deviation) {
  // Seeded codes span most of their range, and scales fall on a few neighboring powers of two.
  auto code = cast<FloatType>(useFormat(format).getPlane(0).getElementType());
  double largest = APFloat::getLargest(code.getFloatSemantics()).convertToDouble();
  double scale = std::exp2(std::ceil(std::log2(3 * deviation / largest)));
  ArrayAttr sources = getArrayAttr({sourceOf(*this, name["weight"], {0, deviation / scale}),
                                    sourceOf(*this, name["scale"], {scale, scale / 4})});
  return WeightOp::create(*this, locationOf(*this, name), tensorOf(shape, bf16), sources,
                          SymbolRefAttr::get(useFormat(format)), nullptr);
}

FormatOp ModelBuilder::useFormat(StringRef name) {
  return declare(source.module, namedFormat(getContext(), name));
}

FlatSymbolRefAttr ModelBuilder::rowSpace(StringRef name, int64_t ratio) {
  OpBuilder declarations(model);
  return SymbolRefAttr::get(RowSpaceOp::create(declarations, named(name), qualified(name), ratio));
}

Value ModelBuilder::commit(StringRef name, Value rows, FlatSymbolRefAttr space, int64_t window,
                           const Storage &storage) {
  OpBuilder declarations(model);
  auto cache = CacheOp::create(
      declarations, named(name), qualified(name), currentLayer,
      getStrArrayAttr(llvm::to_vector_of<StringRef>(storage.readers)), space, window,
      space ? 0 : window - 1 + kFewRows,
      storage.format.empty() ? nullptr : SymbolRefAttr::get(useFormat(storage.format)),
      typeOf(rows).clone(storage.row.empty() ? shapeOf(rows).drop_front() : ArrayRef(storage.row)));
  FlatSymbolRefAttr symbol = SymbolRefAttr::get(cache);
  return CommitOp::create(*this, named(name), getType<ViewType>(symbol), rows, symbol,
                          model.getArgument(0));
}

Value ModelBuilder::ring(StringRef name, Value rows, int64_t window, const Storage &storage) {
  return commit(name, rows, nullptr, window, storage);
}

Value ModelBuilder::scratch(StringRef name, Value rows, int64_t window) {
  auto symbol = FlatSymbolRefAttr::get(getStringAttr(qualified(name)));
  Value view = source.module.lookupSymbol(symbol)
                   ? CommitOp::create(*this, named(name), getType<ViewType>(symbol), rows, symbol,
                                      model.getArgument(0))
                   : ring(name, rows, window);
  view.getDefiningOp<CommitOp>().setScratch(true);
  return view;
}

Value ModelBuilder::append(StringRef name, Value rows, FlatSymbolRefAttr space,
                           const Storage &storage) {
  return commit(name, rows, space, 0, storage);
}

} // namespace tenon::models
