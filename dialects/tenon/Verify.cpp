#include "dialects/tenon/Verify.h"

using namespace mlir;
using namespace tenon::shapes;

namespace tenon {

InFlightDiagnostic Checks::refuse() {
  ok = false;
  return op->emitOpError();
}

Checks &Checks::that(bool holds, const Twine &complaint) {
  if (ok && !holds)
    refuse() << complaint;
  return *this;
}

Checks &Checks::rank(StringRef role, Value value, int64_t rank) {
  if (ok && value && typeOf(value).getRank() != rank)
    refuse() << "needs the " << role << " to have " << rank << " axes, not " << value.getType();
  return *this;
}

Checks &Checks::shape(StringRef role, Value value, ArrayRef<int64_t> shape) {
  if (ok && value && shapeOf(value) != shape)
    refuse() << "needs the " << role << " to be " << Type(typeOf(value).clone(shape)) << ", not "
             << value.getType();
  return *this;
}

Checks &Checks::element(StringRef role, Value value, Type type) {
  if (ok && value && elementTypeOf(value) != type)
    refuse() << "needs the " << role << " to hold " << type << ", not " << elementTypeOf(value);
  return *this;
}

Checks &Checks::vectors(StringRef role, Value value) {
  return that(typeOf(value).getRank() > 1, "needs the " + role + " to have an axis after the rows");
}

Checks &Checks::isWeight(StringRef role, Value value) {
  return that(isa_and_present<WeightOp>(value.getDefiningOp()),
              "needs the " + role + " to be the result of a 'tenon.weight'");
}

Checks &Checks::signature(StringRef role, Region &region, TypeRange arguments, TypeRange results) {
  Block &block = region.front();
  auto yield = block.empty() ? YieldOp() : dyn_cast<YieldOp>(block.back());
  that(yield, "needs its " + role + " to end with 'tenon.yield'");
  if (!ok)
    return *this;
  auto wanted = FunctionType::get(op->getContext(), arguments, results);
  auto found =
      FunctionType::get(op->getContext(), block.getArgumentTypes(), yield.getOperandTypes());
  if (found != wanted)
    refuse() << "needs its " << role << " to be " << wanted << ", not " << found;
  return *this;
}

bool isStorable(Type type) {
  return isa<Float32Type, Float16Type, BFloat16Type, Float8E4M3FNType, Float8E8M0FNUType,
             Float4E2M1FNType>(type) ||
         type.isSignlessInteger(8) || type.isSignlessInteger(32) || type.isSignlessInteger(64);
}

CacheOp lookupCache(Operation *user, SymbolTableCollection &symbols, Value view) {
  return lookup<CacheOp>(user, symbols, cast<ViewType>(view.getType()).getCache());
}

CacheOp lookupRing(Operation *user, SymbolTableCollection &symbols, Value view) {
  CacheOp cache = lookupCache(user, symbols, view);
  if (!cache || cache.isRing())
    return cache;
  (void)withDeclaration(user->emitOpError("needs a ring, not an append-only cache"), cache);
  return {};
}

FormatOp lookupEncoder(Operation *user, SymbolTableCollection &symbols, FlatSymbolRefAttr name,
                       int64_t width, Value codebook) {
  auto format = lookup<FormatOp>(user, symbols, name);
  int64_t entries = codebook ? typeOf(codebook).getNumElements() : 0;
  if (!format || (format.hasEncoder() && width % format.getBlockSize() == 0 &&
                  std::cmp_equal(entries, format.getCodebook())))
    return format;
  InFlightDiagnostic error = user->emitOpError();
  if (!format.hasEncoder())
    error << "needs a format with an encoder";
  else if (width % format.getBlockSize() != 0)
    error << "cannot cut " << width << " values into blocks of " << format.getBlockSize();
  else
    error << "has " << entries << " entries of a codebook, but its format takes "
          << format.getCodebook();
  error.attachNote(format.getLoc()) << name << " is declared here";
  return {};
}

LogicalResult withDeclaration(InFlightDiagnostic error, CacheOp cache) {
  error.attachNote(cache.getLoc()) << "@" << cache.getSymName() << " is declared here";
  return error;
}

} // namespace tenon
