#include "dialects/tile/Tile.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

#include "dialects/tile/TileDialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/TileTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/tile/TileOps.cpp.inc"

namespace tenon::tile {

void TileDialect::initialize() {
  addTypes<PtrType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/tile/TileOps.cpp.inc"
      >();
}

int64_t integerOf(Operation *op, StringRef name) {
  return op->getAttrOfType<IntegerAttr>(name).getInt();
}

int64_t laneCount(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

static LogicalResult verifyAccess(Operation *op, Type type, uint64_t bits) {
  unsigned laneBits = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  if (!llvm::isPowerOf2_64(bits) || bits > laneBits || (laneBits == 64 && bits != 64))
    return op->emitOpError() << "cannot keep fields of " << bits << " bits in " << type;
  uint64_t total = bits * laneCount(type);
  if (total < 8 || !llvm::isPowerOf2_64(total))
    return op->emitOpError() << "moves " << total << " bits, not a power of two of bytes";
  return success();
}

LogicalResult LoadOp::verify() { return verifyAccess(*this, getType(), getBits()); }

LogicalResult StoreOp::verify() { return verifyAccess(*this, getValue().getType(), getBits()); }

LogicalResult WgmmaOp::verify() {
  int64_t columns = 2 * laneCount(getSums().getType().getElementType());
  if (columns % 8 != 0 || columns > 256)
    return emitOpError() << "has " << columns << " columns, not a multiple of 8 up to 256";
  return success();
}

} // namespace tenon::tile
