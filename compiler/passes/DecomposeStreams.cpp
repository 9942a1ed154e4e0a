// Hyper-connections and Engram.
#include "compiler/passes/Decomposer.h"

using namespace mlir;
using namespace tenon::shapes;

namespace tenon::algebra {

/// `terms[0] * terms[1] + terms[2] * terms[3] + ...`. A stream has only a few vectors, so sums over
/// them are written out, which leaves the op elementwise.
static Scalar sumOfProducts(ArrayRef<Scalar> terms) {
  Scalar total = terms[0] * terms[1];
  for (size_t i = 2; i < terms.size(); i += 2)
    total = total + terms[i] * terms[i + 1];
  return total;
}

Decomposer::Results Decomposer::expand(HyperMixOp op) {
  Value flat = reshape(op.getStream(), {kRows, rowSizeOf(op.getStream())});
  Value products =
      ContractOp::create(*this, op.getType().clone(getF32Type()), flat, op.getWeight(), Value());
  return {map(op.getType(), {products, sumOfSquares(flat)}, [&](Scalar product, Scalar squares) {
    return product * rsqrt(meanSquare(squares, widthOf(flat), op.getEpsilon()));
  })};
}

Value Decomposer::sinkhorn(Value logits, int64_t iterations, double epsilon) {
  Type type = logits.getType();
  ArrayRef<int64_t> loops = shapeOf(logits);
  Value peaks = reduce(Fold::Max, loops, getF32Type(), {logits}, identity);
  Value powers = map(type, {logits, peaks}, [](Scalar x, Scalar peak) { return exp(x - peak); });
  Value matrix = map(type, {powers, sum(loops, {powers}, identity)},
                     [&](Scalar x, Scalar total) { return x / total + epsilon; });

  // The steps only scale rows and columns, so a loop over those 2n factors does them in registers.
  int64_t n = widthOf(logits);
  SmallVector<Read> entries;
  for (int64_t i = 0; i < n * n; ++i)
    entries.push_back({matrix, {loop(0), fixed(i / n), fixed(i % n)}});
  return map(type, entries, [&](ArrayRef<Scalar> start) {
    // The factors of the rows come first, and then those of the columns.
    auto normalize = [&](MutableArrayRef<Scalar> factors, bool columns) {
      for (int64_t i = 0; i < n; ++i) {
        SmallVector<Scalar> terms;
        for (int64_t j = 0; j < n; ++j)
          terms.append({factors[columns ? j : n + j], start[columns ? j * n + i : i * n + j]});
        Scalar &own = factors[columns ? n + i : i];
        own = own / (own * sumOfProducts(terms) + epsilon);
      }
    };
    SmallVector<Scalar> factors(2 * n, start[0].constant(1.0));
    normalize(factors, true);
    factors = Scalar::repeat(iterations - 1, factors, [&](MutableArrayRef<Scalar> carried) {
      normalize(carried, false);
      normalize(carried, true);
    });
    auto pick = [](ArrayRef<Scalar> list, Scalar index) {
      Scalar chosen = list.front();
      for (int64_t i = 1; i < std::ssize(list); ++i)
        chosen = where(index.equals(i), list[i], chosen);
      return chosen;
    };
    Scalar row = start[0].index(1), column = start[0].index(2);
    return pick(start, row * n + column) * pick(ArrayRef(factors).take_front(n), row) *
           pick(ArrayRef(factors).take_back(n), column);
  });
}

Decomposer::Results Decomposer::expand(HyperSinkhornOp op) {
  int64_t n = widthOf(op.getPre());
  double epsilon = op.getEpsilon().convertToDouble();
  Value scale = op.getScale();
  Value logits =
      map(typeOf(op.getMixes()).clone(getF32Type()),
          {op.getMixes(), op.getBase(), {scale, fixed(0)}, {scale, fixed(1)}, {scale, fixed(2)}},
          [&](Scalar mix, Scalar base, Scalar pre, Scalar post, Scalar comb) {
            Scalar index = mix.index(1);
            return where(index < n, pre, where(index < 2 * n, post, comb)) * mix + base;
          });
  Value pre = map(op.getPre().getType(), {slice(logits, 1, 0, n)},
                  [&](Scalar x) { return sigmoid(x) + epsilon; });
  Value post = map(op.getPost().getType(), {slice(logits, 1, n, n)},
                   [](Scalar x) { return sigmoid(x) * 2.0; });
  Value comb = sinkhorn(reshape(slice(logits, 1, 2 * n, n * n), {kRows, n, n}),
                        int64_t(op.getIterations()), epsilon);
  return {pre, post, convert(comb, elementTypeOf(op.getComb()))};
}

Decomposer::Results Decomposer::expand(HyperReadOp op) {
  SmallVector<Read> terms;
  for (int64_t i = 0; i < widthOf(op.getPre()); ++i)
    terms.append(
        {{op.getPre(), {loop(0), fixed(i)}}, {op.getStream(), {loop(0), fixed(i), loop(1)}}});
  return {map(op.getType(), terms, sumOfProducts)};
}

Decomposer::Results Decomposer::expand(HyperWriteOp op) {
  SmallVector<Read> terms;
  for (int64_t i = 0; i < widthOf(op.getPost()); ++i)
    terms.append({{op.getComb(), {loop(0), fixed(i), loop(1)}},
                  {op.getStream(), {loop(0), fixed(i), loop(2)}}});
  terms.append({op.getPost(), {op.getUpdate(), {loop(0), loop(2)}}});
  return {map(op.getType(), terms, sumOfProducts)};
}

Decomposer::Results Decomposer::expand(EngramRowsOp op) {
  ArrayRef<int64_t> primes = op.getPrimes();
  int64_t columns = std::ssize(primes);
  int64_t window = std::ssize(op.getMultipliers());
  // Each column multiplies the whole history, oldest first, with zeros beyond its own length.
  SmallVector<int64_t> multipliers;
  SmallVector<int64_t> offsets{0};
  for (int64_t column = 0; column < columns; ++column) {
    int64_t length = 2 + column / (columns / (window - 1));
    multipliers.append(window - length, 0);
    llvm::append_range(multipliers, llvm::reverse(op.getMultipliers().take_front(length)));
    offsets.push_back(offsets.back() + primes[column]);
  }
  offsets.pop_back();

  Type i64 = getI64Type();
  Value ids = reshape(history(op.getIds(), int64_t(op.getPad())), {kRows, window});
  Value hashes =
      reduce(Fold::Xor, {kRows, columns, window}, i64,
             {{ids, {loop(0), loop(2)}}, constant<int64_t>({columns, window}, i64, multipliers)},
             [&](Scalar id, Scalar multiplier) { return id.to(i64) * multiplier; });
  return {map(
      op.getType(),
      {hashes, constant<int64_t>(columns, i64, primes), constant<int64_t>(columns, i64, offsets)},
      [](Scalar hash, Scalar prime, Scalar offset) { return hash % prime + offset; })};
}

Decomposer::Results Decomposer::expand(EngramGateOp op) {
  Value stream = op.getStream();
  int64_t n = shapeOf(stream)[1];
  int64_t width = widthOf(stream);
  Value memory = reshape(op.getMemory(), {kRows, n + 1, width});
  Value keys = slice(memory, 1, 0, n);
  Value dots = sum(shapeOf(stream), {stream, op.getQueryWeight(), op.getKeyWeight(), keys},
                   [](Scalar x, Scalar q, Scalar k, Scalar key) { return x * (q * k) * key; });
  Value gates = map(dots.getType(), {dots, sumOfSquares(stream), sumOfSquares(keys)},
                    [&](Scalar dot, Scalar streamSquares, Scalar keySquares) {
                      // The roots are taken apart, since the product of two epsilons may underflow.
                      Scalar z = dot * rsqrt(meanSquare(streamSquares, width, op.getEpsilon())) *
                                 rsqrt(meanSquare(keySquares, width, op.getEpsilon())) *
                                 (1 / std::sqrt(double(width)));
                      return sigmoid(copySign(sqrt(abs(z).atLeast(1e-6)), z));
                    });
  return {map(op.getType(), {stream, gates, {memory, {loop(0), fixed(n), loop(2)}}},
              [](Scalar x, Scalar gate, Scalar value) { return x + gate * value; })};
}

} // namespace tenon::algebra
