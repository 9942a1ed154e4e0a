// The part of ModelBuilder that names weights and declares formats and caches.
#include "compiler/import/ModelBuilder.h"

#include "runtime/checkpoint/Checkpoint.h"

#include <llvm/ADT/StringSwitch.h>

using namespace mlir;
using namespace tenon::shapes;

namespace tenon::models {

static SourceAttr sourceOf(Builder &b, const Name &name, Moments moments) {
  return b.getAttr<SourceAttr>(b.getStringAttr(name.text), b.getF64FloatAttr(moments.mean),
                               b.getF64FloatAttr(moments.deviation));
}

static Location locationOf(Builder &b, const Name &name) {
  StringRef text = name.text;
  text.consume_back(".weight");
  return NameLoc::get(b.getStringAttr(text));
}

Value ModelBuilder::weight(const Name &name, ArrayRef<int64_t> shape, Moments moments,
                           Type element) {
  // A tensor that is absent or of another type is reported when all are checked.
  Type stored = element == bf16 ? releasedType : element;
  std::string first = name.text;
  if (size_t slice = first.find("{}"); slice != std::string::npos)
    first.replace(slice, 2, "0");
  if (const StoredTensor *tensor = source.checkpoint ? source.checkpoint->find(first) : nullptr)
    stored = llvm::StringSwitch<Type>(tensor->type.dtype)
                 .Case("BF16", bf16)
                 .Case("F16", getF16Type())
                 .Case("F32", f32)
                 .Default(stored);
  return WeightOp::create(*this, locationOf(*this, name), tensorOf(shape, element),
                          getArrayAttr(sourceOf(*this, name, moments)), nullptr,
                          TypeAttr::get(stored));
}

Value ModelBuilder::quantizedWeight(const Name &name, ArrayRef<int64_t> shape, StringRef format,
                                    double deviation) {
  // Seeded codes span most of their range, and scales fall on a few neighboring powers of two.
  auto code = cast<FloatType>(formats->lookupSymbol<FormatOp>(format).getPlane(0).getElementType());
  double largest = APFloat::getLargest(code.getFloatSemantics()).convertToDouble();
  double scale = std::exp2(std::ceil(std::log2(3 * deviation / largest)));
  ArrayAttr sources = getArrayAttr({sourceOf(*this, name["weight"], {0, deviation / scale}),
                                    sourceOf(*this, name["scale"], {scale, scale / 4})});
  return WeightOp::create(*this, locationOf(*this, name), tensorOf(shape, bf16), sources,
                          useFormat(format), nullptr);
}

FlatSymbolRefAttr ModelBuilder::useFormat(StringRef name) {
  // Formats come first in the module, so looking one up stays quick.
  if (!source.module.lookupSymbol(name))
    OpBuilder::atBlockBegin(source.module.getBody()).clone(*formats->lookupSymbol(name));
  return FlatSymbolRefAttr::get(getContext(), name);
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
      storage.format.empty() ? nullptr : useFormat(storage.format),
      typeOf(rows).clone(storage.row.empty() ? shapeOf(rows).drop_front() : ArrayRef(storage.row)));
  FlatSymbolRefAttr symbol = SymbolRefAttr::get(cache);
  return CommitOp::create(*this, named(name), getType<ViewType>(symbol), rows, symbol,
                          model.getArgument(0));
}

Value ModelBuilder::ring(StringRef name, Value rows, int64_t window, const Storage &storage) {
  return commit(name, rows, nullptr, window, storage);
}

Value ModelBuilder::append(StringRef name, Value rows, FlatSymbolRefAttr space,
                           const Storage &storage) {
  return commit(name, rows, space, 0, storage);
}

} // namespace tenon::models
