#include "dialects/tenon/Verify.h"

using namespace mlir;
using namespace tenon::shapes;

namespace tenon {

LogicalResult LayerOp::verify() {
  return Checks(*this).signature("body", getBody(), {}, getResultTypes());
}

LogicalResult CacheOp::verify() {
  int64_t window = getWindowAttr() ? getWindowAttr().getInt() : 0;
  int64_t capacity = getCapacityAttr() ? getCapacityAttr().getInt() : 0;
  RankedTensorType row = getRow();
  return Checks(*this)
      .that(isRing() == (window != 0 || capacity != 0), "must be either 'append' or a 'ring'")
      .that(!isRing() || (window > 0 && window <= capacity && capacity <= INT32_MAX),
            "cannot keep a window of " + Twine(window) + " rows in " + Twine(capacity) + " slots")
      .that(isStorable(row.getElementType()) && row.getNumElements() > 0,
            "has a row type that cannot be stored")
      .that(!getFormat() || (row.getRank() > 0 && isa<FloatType>(row.getElementType())),
            "can have a format only if its rows are vectors of floats");
}

LogicalResult CacheOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getSpace() && !lookup<RowSpaceOp>(*this, symbols, getSpaceAttr()))
    return failure();
  return success(!getFormat() ||
                 lookupEncoder(*this, symbols, getFormatAttr(), getRow().getShape().back()));
}

LogicalResult PositionsOp::verify() {
  return Checks(*this)
      .shape("result", getResult(), {kRows})
      .element("result", getResult(), IntegerType::get(getContext(), 32));
}

static LogicalResult verifyOperands(CommitOp commit, CacheOp cache,
                                    SymbolTableCollection &symbols) {
  RankedTensorType row = cache.getRow();
  SmallVector<PlaneAttr> planes{PlaneAttr::get(commit.getContext(), row.getElementType(), 1, 1)};
  if (cache.getFormat() && commit.getRows().size() > 1) {
    auto format = lookup<FormatOp>(commit, symbols, cache.getFormatAttr());
    if (!format)
      return failure();
    planes = llvm::to_vector(format.getPlanes().getAsRange<PlaneAttr>());
  }
  if (planes.size() != commit.getRows().size())
    return withDeclaration(commit.emitOpError("needs the rows, or one tensor for each plane"),
                           cache);
  for (auto [rows, plane] : llvm::zip_equal(commit.getRows(), planes)) {
    int64_t size = row.getNumElements() / plane.getColumns();
    if (rowSizeOf(rows) != size || elementTypeOf(rows) != plane.getElementType())
      return withDeclaration(commit.emitOpError()
                                 << "needs rows of " << size << " x " << plane.getElementType()
                                 << ", not " << rows.getType(),
                             cache);
  }
  return success();
}

static LogicalResult verifyRoom(CommitOp commit, CacheOp ring) {
  int64_t rows = commit.getStep().getType().getMaxRows();
  uint64_t needed = ring.getWindow() - 1 + rows;
  if (rows > 0 && needed <= ring.getCapacity())
    return success();
  InFlightDiagnostic error = commit.emitOpError("would overwrite rows still in the window: ");
  if (rows > 0)
    error << "a step of " << rows << " rows needs " << needed << " slots";
  else
    error << "the step may have any number of rows";
  error.attachNote(ring.getLoc()) << "ring declared here with " << ring.getCapacity() << " slots";
  return error;
}

LogicalResult CommitOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto cache = lookup<CacheOp>(*this, symbols, getCacheAttr());
  if (!cache || failed(verifyOperands(*this, cache, symbols)))
    return failure();
  Checks checks(*this);
  checks
      .that(getType().getCache() == getCacheAttr(), "must give a view of the cache that it writes")
      .that(!getInPlace() || !getStaged(), "cannot be both 'in_place' and 'staged'")
      .that(cache.isRing() || (!getInPlace() && !getStaged()),
            "can be 'in_place' or 'staged' only for a ring")
      .that(!getScratch() ||
                (cache.isRing() && !getInPlace() && getStep().getType().getMaxRows() > 0),
            "can be 'scratch' only for a ring, not in place, in a step with a limit on its rows");
  if (failed(checks) || !getInPlace())
    return checks;
  return verifyRoom(*this, cache);
}

LogicalResult HistoryOp::verifySymbolUses(SymbolTableCollection &symbols) {
  CacheOp ring = lookupRing(*this, symbols, getView());
  if (!ring)
    return failure();
  RankedTensorType row = ring.getRow();
  return Checks(*this)
      .shape("result", getResult(), join({kRows, int64_t(ring.getWindow())}, row.getShape()))
      .element("result", getResult(), row.getElementType());
}

} // namespace tenon
