#include "dialects/tenon/Verify.h"

using namespace mlir;
using namespace tenon::shapes;

namespace tenon {

LogicalResult HyperMixOp::verify() {
  return Checks(*this)
      .rank("stream", getStream(), 3)
      .rank("result", getResult(), 2)
      .isWeight("weight", getWeight())
      .shape("weight", getWeight(), {widthOf(getResult()), rowSizeOf(getStream())});
}

LogicalResult HyperSinkhornOp::verify() {
  if (failed(Checks(*this).rank("read weights", getPre(), 2)))
    return failure();
  int64_t n = widthOf(getPre());
  return Checks(*this)
      .shape("mixes", getMixes(), {kRows, n * (n + 2)})
      .shape("scale", getScale(), 3)
      .shape("base", getBase(), n * (n + 2))
      .shape("write weights", getPost(), {kRows, n})
      .shape("mixing matrix", getComb(), {kRows, n, n});
}

LogicalResult HyperReadOp::verify() {
  return Checks(*this)
      .rank("stream", getStream(), 3)
      .shape("read weights", getPre(), shapeOf(getStream()).drop_back())
      .shape("result", getResult(), {kRows, widthOf(getStream())});
}

LogicalResult HyperWriteOp::verify() {
  if (failed(Checks(*this).rank("stream", getStream(), 3)))
    return failure();
  int64_t n = shapeOf(getStream())[1];
  return Checks(*this)
      .shape("update", getUpdate(), {kRows, widthOf(getStream())})
      .shape("write weights", getPost(), {kRows, n})
      .shape("mixing matrix", getComb(), {kRows, n, n})
      .shape("result", getResult(), shapeOf(getStream()));
}

LogicalResult EngramRowsOp::verify() {
  int64_t rows = 0;
  for (int64_t prime : getPrimes()) {
    if (prime < 1 || prime > INT32_MAX - rows)
      return emitOpError("needs positive primes whose sum fits in an i32");
    rows += prime;
  }
  size_t window = getMultipliers().size();
  return Checks(*this)
      .that(window > 1 && getPrimes().size() % (window - 1) == 0,
            "needs the same number of primes for each length from 2 to " + Twine(window))
      .shape("result", getResult(), {kRows, int64_t(getPrimes().size())});
}

LogicalResult EngramRowsOp::verifySymbolUses(SymbolTableCollection &symbols) {
  CacheOp ring = lookupRing(*this, symbols, getIds());
  if (!ring)
    return failure();
  RankedTensorType row = ring.getRow();
  if (ring.getWindow() == getMultipliers().size() && row.getNumElements() == 1 &&
      row.getElementType().isSignlessInteger(32))
    return success();
  return withDeclaration(emitOpError() << "needs a ring of single i32 ids with a window of "
                                       << getMultipliers().size(),
                         ring);
}

LogicalResult EngramGateOp::verify() {
  ArrayRef<int64_t> row = shapeOf(getStream()).drop_front();
  if (failed(Checks(*this).rank("stream", getStream(), 3)))
    return failure();
  return Checks(*this)
      .shape("memory", getMemory(), {kRows, (row[0] + 1) * row[1]})
      .shape("query weight", getQueryWeight(), row)
      .shape("key weight", getKeyWeight(), row)
      .shape("result", getResult(), shapeOf(getStream()));
}

} // namespace tenon
