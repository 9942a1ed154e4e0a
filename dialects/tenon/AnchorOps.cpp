#include "dialects/tenon/Verify.h"

using namespace mlir;
using namespace tenon::shapes;

namespace tenon {

LogicalResult ContractOp::verify() {
  Value routes = getRoutes();
  Checks checks(*this);
  checks.isWeight("weight", getWeight())
      .rank("weight", getWeight(), routes ? 3 : 2)
      .rank("routes", routes, 2)
      .element("routes", routes, IntegerType::get(getContext(), 32))
      .vectors("input", getInput())
      .that(isa<FloatType>(elementTypeOf(getInput())) &&
                isa<FloatType>(elementTypeOf(getWeight())) &&
                isa<FloatType>(elementTypeOf(getResult())),
            "multiplies only floats");
  if (failed(checks))
    return failure();

  int64_t n = shapeOf(getWeight()).drop_back().back();
  int64_t k = widthOf(getWeight());
  if (routes) {
    bool shared = typeOf(getInput()).getRank() == 2;
    return checks.shape("input", getInput(), shared ? Extents{kRows, k} : join(shapeOf(routes), k))
        .shape("result", getResult(), join(shapeOf(routes), n));
  }
  int64_t width = widthOf(getInput());
  return checks.rank("input", getInput(), 2)
      .that(k > 0 && width % k == 0 && n % (width / k) == 0, "cannot multiply rows of " +
                                                                 Twine(width) + " by a weight of " +
                                                                 Twine(n) + " x " + Twine(k))
      .shape("result", getResult(), {kRows, n});
}

/// A selection numbers the entries of one row space, and means nothing in another.
static LogicalResult verifySameSpace(Operation *user, Value selection, CacheOp cache) {
  FlatSymbolRefAttr space = cast<SelectionType>(selection.getType()).getSpace();
  if (cache.getSpaceAttr() == space)
    return success();
  InFlightDiagnostic error = user->emitOpError() << "applies a selection made for " << space
                                                 << " to the rows of @" << cache.getSymName();
  error.attachNote(selection.getLoc()) << "the selection is made here";
  return withDeclaration(std::move(error), cache);
}

static Value selectionOf(Value view) {
  auto select = view.getDefiningOp<SelectOp>();
  return select ? select.getSelection() : Value();
}

LogicalResult SelectOp::verify() {
  return Checks(*this)
      .that(getType() == getView().getType(), "must give a view of the same cache")
      .that(!selectionOf(getView()), "cannot narrow a view twice")
      .that(getSelection().getType().getBlock() == 1, "needs single entries, not blocks");
}

LogicalResult SelectOp::verifySymbolUses(SymbolTableCollection &symbols) {
  CacheOp cache = lookupCache(*this, symbols, getView());
  return cache ? verifySameSpace(*this, getSelection(), cache) : failure();
}

LogicalResult AttentionOp::verify() {
  if (failed(Checks(*this).rank("query", getQuery(), 3)))
    return failure();
  return Checks(*this)
      .that(!getKeys().empty() && getKeys().size() == getValues().size(),
            "needs a view of values for each view of keys, and at least one")
      .that(isa<FloatType>(elementTypeOf(getQuery())), "needs a query of floats")
      .shape("sink", getSink(), shapeOf(getQuery())[1])
      .shape("result", getResult(), shapeOf(getQuery()));
}

LogicalResult AttentionOp::verifySymbolUses(SymbolTableCollection &symbols) {
  int64_t heads = shapeOf(getQuery())[1];
  int64_t width = widthOf(getQuery());
  ArrayRef<int64_t> first;
  for (auto [keyView, valueView] : llvm::zip_equal(getKeys(), getValues())) {
    CacheOp keys = lookupCache(*this, symbols, keyView);
    CacheOp values = keys ? lookupCache(*this, symbols, valueView) : CacheOp();
    if (!values)
      return failure();
    for (CacheOp cache : {keys, values}) {
      ArrayRef<int64_t> row = cache.getRow().getShape();
      first = first.empty() ? row : first;
      if (row.size() != 2 || row != first || heads % row[0] != 0 || row[1] != width)
        return withDeclaration(emitOpError() << "needs all rows to be [G, " << width
                                             << "] for one G that divides " << heads,
                               cache);
    }
    if (keys.getSpace() != values.getSpace() || keys.getWindow() != values.getWindow() ||
        selectionOf(keyView) != selectionOf(valueView))
      return emitOpError() << "pairs views of @" << keys.getSymName() << " and @"
                           << values.getSymName() << " that show different positions";
  }
  return success();
}

LogicalResult IndexScoresOp::verify() {
  if (failed(Checks(*this).rank("query", getQuery(), 3)))
    return failure();
  return Checks(*this)
      .shape("weights", getWeights(), shapeOf(getQuery()).drop_back())
      .that(isa<FloatType>(getType().getElementType()), "needs scores that are floats")
      .that(!selectionOf(getKeys()), "needs the whole view of the keys; use 'within'");
}

LogicalResult IndexScoresOp::verifySymbolUses(SymbolTableCollection &symbols) {
  CacheOp keys = lookupCache(*this, symbols, getKeys());
  if (!keys)
    return failure();
  if (keys.getSpaceAttr() != getType().getSpace())
    return withDeclaration(emitOpError() << "needs keys in the row space " << getType().getSpace(),
                           keys);
  if (keys.getRow().getShape() != ArrayRef(widthOf(getQuery())))
    return withDeclaration(emitOpError() << "needs keys of [" << widthOf(getQuery()) << "]", keys);
  return getCandidates() ? verifySameSpace(*this, getCandidates(), keys) : success();
}

LogicalResult TopKOp::verify() {
  auto source = getScores().getDefiningOp<IndexScoresOp>();
  return Checks(*this)
      .that(getType().getSpace() == getScores().getType().getSpace(),
            "must select in the row space of its scores")
      .that(
          !source || !source.getCandidates() || (getType().getBlock() == 1 && !getKeepNewest()),
          "cannot choose blocks, or keep the newest, from scores that were limited to candidates");
}

/// Checks the tensor that stands for a selection or for scores.
static LogicalResult verifyAsTensor(Operation *op, Value tensor, Type opaque) {
  if (auto selection = dyn_cast<SelectionType>(opaque))
    return Checks(op)
        .shape("tensor", tensor, {kRows, selection.getCount()})
        .element("tensor", tensor, IntegerType::get(op->getContext(), 32));
  return Checks(op)
      .rank("tensor", tensor, 2)
      .that(isa<FloatType>(elementTypeOf(tensor)), "needs scores that are floats");
}

LogicalResult ToTensorOp::verify() {
  return verifyAsTensor(*this, getResult(), getInput().getType());
}

LogicalResult FromTensorOp::verify() { return verifyAsTensor(*this, getInput(), getType()); }

LogicalResult FromTensorOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto scores = dyn_cast<ScoresType>(getType());
  FlatSymbolRefAttr space = scores ? scores.getSpace() : cast<SelectionType>(getType()).getSpace();
  return success(lookup<RowSpaceOp>(*this, symbols, space));
}

} // namespace tenon
