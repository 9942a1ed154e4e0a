#include "dialects/tenon/Verify.h"

using namespace mlir;
using namespace tenon::shapes;

namespace tenon {

LogicalResult RmsNormOp::verify() {
  return Checks(*this)
      .vectors("input", getInput())
      .shape("weight", getWeight(), widthOf(getInput()))
      .shape("result", getResult(), shapeOf(getInput()));
}

LogicalResult RopeOp::verify() {
  int64_t rotated = 2 * typeOf(getFrequencies()).getNumElements();
  auto from = int64_t(getFrom());
  int64_t width = widthOf(getInput());
  return Checks(*this)
      .vectors("input", getInput())
      .rank("positions", getPositions(), 1)
      .rank("frequencies", getFrequencies(), 1)
      .shape("divisors", getDivisors(), shapeOf(getFrequencies()))
      .that(rotated > 0 && from >= 0 && rotated <= width && from <= width - rotated,
            "cannot rotate " + Twine(rotated) + " channels from " + Twine(from) + " of " +
                Twine(width))
      .shape("result", getResult(), shapeOf(getInput()))
      .element("result", getResult(), elementTypeOf(getInput()));
}

static LogicalResult verifyPlanes(Operation *op, SymbolTableCollection &symbols,
                                  FlatSymbolRefAttr name, Value values, Value codes, Value scales,
                                  Value codebook) {
  if (failed(Checks(op).vectors("values", values).rank("codebook", codebook, 1)))
    return failure();
  FormatOp format = lookupEncoder(op, symbols, name, widthOf(values), codebook);
  if (!format)
    return failure();
  return Checks(op)
      .shape("codes", codes, shapeOf(values))
      .element("codes", codes, format.getPlane(0).getElementType())
      .shape("scales", scales, withLast(values, widthOf(values) / format.getBlockSize()))
      .element("scales", scales, format.getPlane(1).getElementType());
}

LogicalResult QuantizeOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyPlanes(*this, symbols, getFormatAttr(), getInput(), getCodes(), getScales(),
                      getCodebook());
}

LogicalResult DequantizeOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyPlanes(*this, symbols, getFormatAttr(), getResult(), getCodes(), getScales(),
                      getCodebook());
}

Value DequantizeOp::getOriginal() {
  auto quantize = getCodes().getDefiningOp<QuantizeOp>();
  bool undoes = quantize && quantize.getCodes() == getCodes() &&
                quantize.getScales() == getScales() && quantize.getFormat() == getFormat() &&
                quantize.getCodebook() == getCodebook();
  return undoes ? quantize.getInput() : Value();
}

LogicalResult GatedActivationOp::verify() {
  return Checks(*this)
      .vectors("gate", getGate())
      .shape("second operand", getUp(), shapeOf(getGate()))
      .shape("scale", getScale(), shapeOf(getGate()).drop_back())
      .shape("result", getResult(), shapeOf(getGate()));
}

LogicalResult CompressOp::verifySymbolUses(SymbolTableCollection &symbols) {
  CacheOp values = lookupRing(*this, symbols, getValues());
  CacheOp gates = values ? lookupRing(*this, symbols, getGates()) : CacheOp();
  if (!gates)
    return failure();
  RankedTensorType row = values.getRow();
  return Checks(*this)
      .that(values.getWindow() == gates.getWindow() && row == gates.getRow(),
            "needs two rings with one window and one row type")
      .that(row.getRank() == 1 && isa<FloatType>(row.getElementType()),
            "pools only vectors of floats")
      .that(!getOverlapping() || (values.getWindow() % 2 == 0 && row.getNumElements() % 2 == 0),
            "needs an even window and an even width to overlap")
      .shape("result", getResult(), {kRows, row.getNumElements() / (getOverlapping() ? 2 : 1)});
}

LogicalResult RouterOp::verify() {
  int64_t experts = widthOf(getLogits());
  int64_t picks = widthOf(getRoutes());
  return Checks(*this)
      .rank("logits", getLogits(), 2)
      .rank("routes", getRoutes(), 2)
      .that(picks <= experts,
            "cannot choose " + Twine(picks) + " of " + Twine(experts) + " experts")
      .shape("bias", getBias(), experts)
      .shape("given routes", getGiven(), shapeOf(getRoutes()))
      .shape("weights", getWeights(), shapeOf(getRoutes()));
}

LogicalResult ExpertsOp::verify() {
  Checks checks(*this);
  checks.rank("routes", getRoutes(), 2).rank("gate", getGate(), 3).rank("result", getResult(), 2);
  if (failed(checks))
    return failure();
  ArrayRef<int64_t> gate = shapeOf(getGate());
  return checks.isWeight("gate", getGate())
      .isWeight("up projection", getUp())
      .isWeight("down projection", getDown())
      .shape("input", getInput(), {kRows, gate[2]})
      .shape("weights", getWeights(), shapeOf(getRoutes()))
      .shape("up projection", getUp(), gate)
      .shape("down projection", getDown(), {gate[0], widthOf(getResult()), gate[1]})
      .shape("added term", getPlus(), shapeOf(getResult()));
}

LogicalResult ExpertsOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return success(!getFormat() ||
                 (lookupEncoder(*this, symbols, getFormatAttr(), widthOf(getGate())) &&
                  lookupEncoder(*this, symbols, getFormatAttr(), widthOf(getDown()))));
}

} // namespace tenon
