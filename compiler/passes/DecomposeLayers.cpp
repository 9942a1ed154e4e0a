// Norms, rotations, activations, pooling and experts.
#include "compiler/passes/Decomposer.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include <numbers>

using namespace mlir;
using namespace tenon::shapes;

namespace tenon::algebra {

Value Decomposer::sumOfSquares(Value rows) {
  return sum(shapeOf(rows), {rows}, [](Scalar x) { return x * x; });
}

Scalar Decomposer::meanSquare(Scalar sumOfSquares, int64_t count, const APFloat &epsilon) {
  return sumOfSquares * (1.0 / double(count)) + epsilon.convertToDouble();
}

Decomposer::Results Decomposer::expand(RmsNormOp op) {
  Value input = op.getInput();
  double offset = op.getOffset().convertToDouble();
  return {map(op.getType(), {input, sumOfSquares(input), op.getWeight()},
              [&](Scalar x, Scalar squares, Scalar weight) {
                Scalar unit = x * rsqrt(meanSquare(squares, widthOf(input), op.getEpsilon()));
                return unit * (offset == 0 ? weight : weight + offset);
              })};
}

Decomposer::Results Decomposer::expand(RopeOp op) {
  Value input = op.getInput();
  int64_t pairs = widthOf(op.getFrequencies());
  double magnitude = op.getMagnitude().convertToDouble();
  // The tables do not depend on the input, so all rotations by these frequencies share them.
  auto table = [&](Scalar (*wave)(Scalar)) {
    SmallVector<Read> reads{op.getPositions(), op.getFrequencies()};
    if (op.getDivisors())
      reads.emplace_back(op.getDivisors());
    return map(tensorOf({kRows, pairs}, getF32Type()), reads, [&](ArrayRef<Scalar> in) {
      Scalar frequency = op.getDivisors() ? in[1] / in[2] : in[1];
      Scalar value = wave(in[0].to(getF32Type()) * frequency);
      return magnitude == 1 ? value : value * magnitude;
    });
  };
  Value cosines = table(cos);
  Value sines = table(sin);

  // If the channels that stay have partners too, one elementwise op can do the whole axis, and
  // fusion may cut the axis anywhere between groups of partners.
  auto axis = unsigned(typeOf(input).getRank() - 1);
  auto from = int64_t(op.getFrom());
  int64_t end = from + 2 * pairs;
  int64_t period = op.getAdjacent() ? 2 : 2 * pairs;
  bool whole = from % period == 0 && widthOf(input) % period == 0;
  Value turning = whole ? input : slice(input, axis, from, 2 * pairs);
  int64_t first = whole ? from : 0;

  AffineExpr channel = loop(axis);
  AffineExpr pair =
      (op.getAdjacent() ? (channel + llvm::mod(-first, 2 * pairs)).floorDiv(2) : channel) % pairs;
  SmallVector<AffineExpr> partner(getMultiDimIdentityMap(axis + 1).getResults());
  partner.back() = channel.floorDiv(period) * period + (channel + period / 2) % period;
  Value turned =
      map(turning.getType(),
          {turning, {turning, partner}, {cosines, {loop(0), pair}}, {sines, {loop(0), pair}}},
          [&](Scalar x, Scalar other, Scalar cosine, Scalar sine) {
            Scalar index = x.index(axis);
            Scalar isFirst = index % index.constant(period) < period / 2;
            Scalar signedSine =
                op.getInverse() ? where(isFirst, sine, -sine) : where(isFirst, -sine, sine);
            Scalar result = x * cosine + other * signedSine;
            if (first > 0)
              result = where(index < first, x, result);
            return first + 2 * pairs < widthOf(turning) ? where(index < end, result, x) : result;
          });
  if (whole)
    return {turned};

  SmallVector<Value> parts;
  if (from > 0)
    parts.push_back(slice(input, axis, 0, from));
  parts.push_back(turned);
  if (end < widthOf(input))
    parts.push_back(slice(input, axis, end, widthOf(input) - end));
  return {tensor::ConcatOp::create(*this, axis, parts)};
}

static Scalar activate(Activation activation, Scalar x) {
  switch (activation) {
  case Activation::Silu:
    return x / (exp(-x) + 1.0);
  case Activation::GeluTanh:
    return x * 0.5 * (tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)) + 1.0);
  }
  llvm_unreachable("unknown activation");
}

Value Decomposer::gated(Activation activation, Value gate, Value up, Value scale, FloatAttr limit,
                        Type element) {
  SmallVector<Read> reads{gate, up};
  if (scale)
    reads.emplace_back(scale);
  return map(typeOf(gate).clone(element), reads, [&](ArrayRef<Scalar> in) {
    double most = limit ? limit.getValueAsDouble() : 0;
    Scalar opening = activate(activation, limit ? in[0].atMost(most) : in[0]);
    Scalar product = opening * (limit ? in[1].atLeast(-most).atMost(most) : in[1]);
    return scale ? in[2] * product : product;
  });
}

Decomposer::Results Decomposer::expand(GatedActivationOp op) {
  return {gated(op.getActivation(), op.getGate(), op.getUp(), op.getScale(), op.getLimitAttr(),
                elementTypeOf(op.getResult()))};
}

Value Decomposer::history(Value view, int64_t fill) {
  auto ring = symbols.lookup<CacheOp>(cast<ViewType>(view.getType()).getCache().getAttr());
  RankedTensorType row = ring.getRow();
  return HistoryOp::create(
      *this, row.clone(join({kRows, int64_t(ring.getWindow())}, row.getShape())), view, fill);
}

Decomposer::Results Decomposer::expand(CompressOp op) {
  // The loops are the row, the channel and the token.
  Read values(history(op.getValues(), 0), {loop(0), loop(2), loop(1)});
  Extents loops = join(shapeOf(op.getResult()), shapeOf(values.tensor)[1]);
  if (op.getOverlapping())
    values.indices[2] = loop(1) + loop(2).floorDiv(loops[2] / 2) * loops[1];
  // Such a gate gives no weight to what lies before the sequence.
  constexpr int64_t kShut = -(int64_t{1} << 62);
  Read gates(history(op.getGates(), op.getOverlapping() ? kShut : 0), values.indices);
  Value peaks = reduce(Fold::Max, loops, getF32Type(), {gates}, identity);
  Value totals =
      sum(loops, {gates, peaks}, [](Scalar gate, Scalar peak) { return exp(gate - peak); });
  Value sums = sum(loops, {gates, peaks, values},
                   [](Scalar gate, Scalar peak, Scalar value) { return exp(gate - peak) * value; });
  return {map(op.getType(), {sums, totals}, [](Scalar sum, Scalar total) { return sum / total; })};
}

Value Decomposer::scoresOf(Scoring scoring, Value logits) {
  Type type = typeOf(logits).clone(getF32Type());
  switch (scoring) {
  case Scoring::SqrtSoftplus:
    return map(type, {logits}, [](Scalar x) { return sqrt(softplus(x)); });
  case Scoring::Sigmoid:
    return map(type, {logits}, [](Scalar x) { return sigmoid(x); });
  case Scoring::Softmax:
    Value peaks = reduce(Fold::Max, shapeOf(logits), getF32Type(), {logits}, identity);
    Value powers = map(type, {logits, peaks}, [](Scalar x, Scalar peak) { return exp(x - peak); });
    return map(type, {powers, sum(shapeOf(powers), {powers}, identity)},
               [](Scalar power, Scalar total) { return power / total; });
  }
  llvm_unreachable("unknown scoring");
}

/// The indices of the `count` largest `scores + bias`, in ascending order.
Value Decomposer::bestIndices(Value scores, Value bias, int64_t count) {
  Type i32 = getI32Type();
  Type i64 = getI64Type();
  int64_t last = widthOf(scores) - 1;
  // No two keys are equal.
  SmallVector<Read> terms{scores};
  if (bias)
    terms.emplace_back(bias);
  Value keys = map(typeOf(scores).clone(i64), terms, [&](ArrayRef<Scalar> in) {
    return rankKey(bias ? in[0] + in[1] : in[0], in[0].index(1), last);
  });
  SmallVector<Read> winners{reduce(Fold::Max, shapeOf(keys), i64, {keys}, identity)};
  while (std::ssize(winners) < count)
    winners.emplace_back(
        reduce(Fold::Max, shapeOf(keys), i64, {keys, winners.back()},
               [](Scalar key, Scalar taken) { return where(key < taken, key, INT64_MIN); }));

  // A winner goes to the slot that counts the winners with a lower index.
  return map(tensorOf({kRows, count}, i32), winners, [&](ArrayRef<Scalar> best) {
    auto indices = llvm::map_to_vector(best, [&](Scalar key) { return indexOfKey(key, last); });
    Scalar slot = best[0].index(1);
    Scalar chosen = indices[0];
    for (Scalar index : llvm::drop_begin(indices)) {
      Scalar place = slot.constant(int64_t{0});
      for (Scalar other : indices)
        if (other.get() != index.get())
          place = where(other < index, place + 1, place);
      chosen = where(place.equals(slot), index, chosen);
    }
    return chosen;
  });
}

Decomposer::Results Decomposer::expand(RouterOp op) {
  Value scores = scoresOf(op.getScoring(), op.getLogits());
  Value routes = op.getGiven();
  if (!routes)
    routes = bestIndices(scores, op.getBias(), widthOf(op.getRoutes()));
  Value picked = sum(
      join(shapeOf(routes), widthOf(scores)), {routes, {scores, {loop(0), loop(2)}}},
      [](Scalar route, Scalar score) { return where(route.equals(route.index(2)), score, 0.0); });
  SmallVector<Read> reads{picked};
  if (op.getNormalize())
    reads.emplace_back(sum(shapeOf(picked), {picked}, identity));
  Value weights = map(op.getWeights().getType(), reads, [&](ArrayRef<Scalar> in) {
    return (op.getNormalize() ? in[0] / (in[1] + 1e-20) : in[0]) * op.getScale().convertToDouble();
  });
  return {routes, weights};
}

Decomposer::Results Decomposer::expand(ExpertsOp op) {
  Type element = elementTypeOf(op.getInput());
  Value routes = op.getRoutes();
  auto project = [&](Value rows, Value weight) -> Value {
    if (op.getFormat())
      rows = roundTrip(rows, formatOf(op.getFormatAttr()), element);
    Location location = isa<NameLoc>(weight.getLoc()) ? weight.getLoc() : getLoc();
    return ContractOp::create(*this, location,
                              tensorOf(join(shapeOf(routes), shapeOf(weight)[1]), element), rows,
                              weight, routes);
  };
  Value gate = project(op.getInput(), op.getGate());
  Value up = project(op.getInput(), op.getUp());
  Value hidden = gated(op.getActivation(), gate, up, op.getWeights(), op.getLimitAttr(), element);
  Value picks = project(hidden, op.getDown());
  Value total = sum(join(shapeOf(op.getResult()), widthOf(routes)),
                    {Read(picks, {loop(0), loop(2), loop(1)})}, identity);
  if (!op.getPlus())
    return {convert(total, elementTypeOf(op.getResult()))};
  return {map(op.getType(), {total, op.getPlus()}, [](Scalar a, Scalar b) { return a + b; })};
}

} // namespace tenon::algebra
