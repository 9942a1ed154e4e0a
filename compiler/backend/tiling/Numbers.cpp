#include "compiler/backend/tiling/Numbers.h"

#include "dialects/tenon/Tenon.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tenon::backend {
namespace {

constexpr int64_t kFraction = 23, kBias = 127, kExponentMask = 0x7F800000, kSignMask = 0x80000000;
constexpr int64_t kHighHalf = 0xFFFF0000;

/// A binary float with a sign, subnormals, and fewer exponent bits than `f32`.
struct SmallFloat {
  explicit SmallFloat(Type element) {
    auto type = cast<FloatType>(element);
    const llvm::fltSemantics &semantics = type.getFloatSemantics();
    signBit = APFloat::semanticsSizeInBits(semantics) - 1;
    fraction = APFloat::semanticsPrecision(semantics) - 1;
    bias = 1 - APFloat::semanticsMinExponent(semantics);
    largest = APFloat::getLargest(semantics).convertToFloat();
    hasInfinity = APFloat::semanticsHasInf(semantics);
  }

  int64_t signBit, fraction;
  int bias;
  double largest;
  bool hasInfinity;
};

Val roundToBf16(Val value) {
  Builder &b = value.owner();
  if (!b.target.gpu) {
    Val bits = value.asBits();
    Val rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) & kHighHalf;
    // The addition could carry a NaN over into a zero.
    return select(value != value, std::nan(""), rounded.asFloat());
  }
  if (value.lanes() == 1)
    return packPairs(join({b.f32(0), value})).asFloat();
  return unpackPairs(packPairs(value));
}

/// For a type whose fields fit those of a float16.
Val widenAsHalf(Val bits, const SmallFloat &small) {
  constexpr int64_t kHalfFraction = 10, kHalfSign = 15;
  constexpr int kHalfBias = 15;
  Builder &b = bits.owner();
  Val halves = b.make<arith::TruncIOp>(b.typeOf(b.ops.getI16Type(), bits.lanes()), bits);
  if (int64_t shift = kHalfFraction - small.fraction; small.signBit < kHalfSign) {
    // Adding the sign to itself carries it to its place.
    halves = halves << shift;
    for (int64_t sign = small.signBit + shift; sign < kHalfSign; ++sign)
      halves = halves + (halves & (1 << sign));
  }
  Value floats = b.make<arith::BitcastOp>(b.typeOf(b.ops.getF16Type(), bits.lanes()), halves);
  return b.make<arith::ExtFOp>(bits.asFloat().type(), floats) *
         std::ldexp(1.0, kHalfBias - small.bias);
}

Val loadBits(Val address, int64_t bits, int64_t lanes) {
  Builder &b = address.owner();
  Type lane = b.ops.getIntegerType(std::max<int64_t>(bits, 32));
  return b.make<tile::LoadOp>(b.typeOf(lane, lanes), address, static_cast<uint64_t>(bits));
}

Val resize(Val value, Type from, Type to, bool isSigned) {
  Builder &b = value.owner();
  int64_t fromBits = from.isIndex() ? 32 : from.getIntOrFloatBitWidth();
  int64_t toBits = to.isIndex() ? 32 : to.getIntOrFloatBitWidth();
  if (fromBits == 1)
    value = select(value, isSigned ? -1 : 1, 0);
  else if (isSigned && fromBits < 32)
    value = compute<arith::ShRSIOp>(value << (32 - fromBits), b.i32(32 - fromBits, value.lanes()));
  Type wide = b.typeOf(b.ops.getIntegerType(toBits == 64 ? 64 : 32), value.lanes());
  if (fromBits == 64 && toBits < 64)
    value = b.make<arith::TruncIOp>(wide, value);
  else if (fromBits < 64 && toBits == 64)
    value = isSigned ? b.make<arith::ExtSIOp>(wide, value) : b.make<arith::ExtUIOp>(wide, value);
  if (toBits < 32)
    value = value & ((1 << toBits) - 1);
  return toBits == 1 ? value != 0 : value;
}

} // namespace

int64_t bitsOf(Type element) {
  if (element.isIndex())
    return 32;
  return element.isInteger(1) ? 8 : element.getIntOrFloatBitWidth();
}

int64_t bytesOf(Type element, int64_t count) { return ceilDiv(count * bitsOf(element), 8); }

Type laneTypeOf(Type element) {
  if (isa<FloatType>(element))
    return Float32Type::get(element.getContext());
  if (element.isInteger(1) || element.isInteger(64))
    return element;
  return IntegerType::get(element.getContext(), 32);
}

Val widen(Val bits, Type element) {
  if (!isa<FloatType>(element))
    return element.isInteger(1) ? bits != 0 : bits;
  if (element.isF32() || element.isBF16())
    return (bits << (32 - bitsOf(element))).asFloat();
  if (isa<Float8E8M0FNUType>(element))
    return max(bits << kFraction, 1 << (kFraction - 1)).asFloat();

  Builder &b = bits.owner();
  if (element.isF16() && b.target.gpu)
    return eachLane(bits, [&](Val lane) { return b.make<tile::WidenHalfOp>(lane); });
  SmallFloat small(element);
  if (b.target.hasAvx2() && (element.isF16() || isa<Float8E4M3FNType>(element)))
    return widenAsHalf(bits, small);
  Val magnitude = bits & ((1 << small.signBit) - 1);
  Val moved = magnitude << (kFraction - small.fraction), value;
  if (b.target.gpu) {
    value = moved.asFloat() * std::ldexp(1.0, kBias - small.bias);
  } else {
    // Some CPUs take a hundred cycles to multiply a subnormal.
    Val steps = b.make<arith::SIToFPOp>(moved.asFloat().type(), magnitude);
    value = select(magnitude < (1 << small.fraction),
                   steps * std::ldexp(1.0, 1 - small.bias - static_cast<int>(small.fraction)),
                   (moved + ((kBias - small.bias) << kFraction)).asFloat());
  }
  if (small.hasInfinity)
    value = select(value > small.largest, (moved | kExponentMask).asFloat(), value);
  return (value.asBits() | ((bits << (31 - small.signBit)) & kSignMask)).asFloat();
}

Val roundTo(Val value, Type element) {
  if (!isa<FloatType>(element) || element.isF32())
    return value;
  if (element.isBF16())
    return roundToBf16(value);
  if (isa<Float8E8M0FNUType>(element))
    return (value.asBits() & kExponentMask).asFloat();

  // Adding a power of two that is large enough makes the hardware round off the extra bits.
  SmallFloat small(element);
  Val magnitude = compute<math::AbsFOp>(value);
  magnitude = small.hasInfinity
                  ? select(magnitude > 2 * small.largest, 2 * small.largest, magnitude)
                  : min(magnitude, small.largest);
  Val exponent = max(magnitude.asBits() & kExponentMask, (kBias + 1 - small.bias) << kFraction);
  Val large = (exponent + ((kFraction - small.fraction) << kFraction)).asFloat();
  Val rounded = (magnitude + large) - large;
  if (small.hasInfinity)
    rounded = select(rounded > small.largest, kInfinity, rounded);
  return compute<math::CopySignOp>(rounded, value);
}

Val narrow(Val value, Type element) {
  if (!isa<FloatType>(element))
    return element.isInteger(1) ? select(value, 1, 0) : value;
  if (element.isF32() || element.isBF16())
    return value.asBits() >> (32 - bitsOf(element));
  if (isa<Float8E8M0FNUType>(element))
    return value.asBits() >> kFraction;
  SmallFloat small(element);
  Val magnitude = (compute<math::AbsFOp>(value) * std::ldexp(1.0, small.bias - kBias)).asBits();
  return ((magnitude >> (kFraction - small.fraction)) & ((1 << small.signBit) - 1)) |
         (value.asBits() >> 31 << small.signBit);
}

Val packPairs(Val values, bool relu) {
  Builder &b = values.owner();
  SmallVector<Val> pairs;
  for (int64_t lane = 0; lane < values.lanes(); lane += 2)
    pairs.push_back(b.make<tile::PackOp>(b.ops.getI32Type(), values[lane], values[lane + 1], relu));
  return join(pairs);
}

Val unpackPairs(Val pairs) {
  SmallVector<Val> halves;
  for (int64_t lane = 0; lane < pairs.lanes(); ++lane)
    llvm::append_values(halves, pairs[lane] << 16, pairs[lane] & kHighHalf);
  return join(halves).asFloat();
}

Val multiplyPairs(Val lhs, Val rhs) {
  SmallVector<Val> products;
  for (int64_t lane = 0; lane < lhs.lanes(); ++lane)
    products.push_back(lhs.owner().make<tile::MulPairsOp>(lhs.element(), lhs[lane], rhs[lane]));
  return join(products);
}

Val pickBytes(Val low, Val high, Val nibbles) {
  return low.owner().make<tile::PickBytesOp>(low.type(), low, high, nibbles);
}

Val fastExp2(Val powers) {
  return eachLane(powers, [&](Val lane) { return powers.owner().make<tile::Exp2Op>(lane); });
}

Val loadWords(Val address, int64_t words) { return loadBits(address, 32, words); }

void storeWords(Val words, Val address) { store(words, address, words.element()); }

Val load(Val address, Type element, int64_t lanes) {
  return widen(loadBits(address, bitsOf(element), lanes), element);
}

void store(Val value, Val address, Type element) {
  value.owner().make<tile::StoreOp>(narrow(value, element), address,
                                    static_cast<uint64_t>(bitsOf(element)));
}

Val addressOf(Val base, int64_t bits, const Index &index) {
  int64_t unit = std::max<int64_t>(bits / 8, 1);
  Index units = index / std::max<int64_t>(8 / bits, 1);
  // The constant part comes last, so that it folds into the instruction.
  return base.at((units - units.offset()).emit(base.owner()), unit).at(units.offset() * unit);
}

Val gatherFields(Val base, int64_t bits, ArrayRef<Index> columns, int64_t alignment) {
  int64_t perByte = std::max<int64_t>(8 / bits, 1);
  const Index &first = columns.front();
  if (llvm::all_of(columns, [&](const Index &column) { return column.runsBeside(first); })) {
    auto offsets = llvm::map_to_vector(columns, [](const Index &i) { return i.offset(); });
    auto [low, high] = std::ranges::minmax(offsets);
    for (int64_t window = perByte; window <= std::max<int64_t>(2 * std::ssize(columns), perByte) &&
                                   first.grain() % window == 0 && alignment % window == 0;
         window *= 2) {
      int64_t start = low - llvm::mod(low, window);
      if (high >= start + window)
        continue;
      for (int64_t &offset : offsets)
        offset -= start;
      Val address = addressOf(base, bits, first + (start - first.offset()));
      return loadBits(address, bits, window).pick(offsets);
    }
  }
  if (size_t half = columns.size() / 2)
    return join({gatherFields(base, bits, columns.take_front(half), alignment),
                 gatherFields(base, bits, columns.drop_front(half), alignment)});
  Val byte = loadBits(addressOf(base, bits, first), 8, 1);
  return (byte >> (first % perByte * bits).emit(base.owner())) & ((1 << bits) - 1);
}

Val applyToLanes(Builder &b, Operation *op, ArrayRef<Val> operands, int64_t lanes) {
  Type to = op->getResult(0).getType(), laneType = b.typeOf(laneTypeOf(to), lanes);
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
      return b.constant(laneType, real.getValueAsDouble());
    return b.constant(laneType, cast<IntegerAttr>(constant.getValue()).getValue().getZExtValue());
  }
  Type from = op->getOperand(0).getType();
  if (isa<arith::ExtFOp>(op))
    return operands[0];
  if (isa<arith::TruncFOp>(op))
    return roundTo(operands[0], to);
  if (isa<arith::BitcastOp>(op))
    return widen(narrow(operands[0], from), to);
  if (isa<arith::ExtUIOp, arith::IndexCastUIOp, arith::TruncIOp>(op))
    return resize(operands[0], from, to, false);
  if (isa<arith::ExtSIOp, arith::IndexCastOp>(op))
    return resize(operands[0], from, to, true);

  // A power of two has an exact reciprocal, which takes no division.
  if (auto scale =
          isa<arith::DivFOp>(op) ? op->getOperand(1).getDefiningOp<arith::ExtFOp>() : nullptr;
      scale && isa<Float8E8M0FNUType>(scale.getIn().getType())) {
    Val negated = (2 * kBias << kFraction) - (operands[1].asBits() & kExponentMask);
    return roundTo(operands[0] * max(negated, 1 << (kFraction - 1)).asFloat(), to);
  }

  SmallVector<Value> values(operands);
  auto test = dyn_cast<arith::CmpIOp>(op);
  bool isSigned = test ? stringifyEnum(test.getPredicate()).starts_with("s")
                       : isa<arith::SIToFPOp, arith::MinSIOp, arith::MaxSIOp, arith::ShRSIOp,
                             arith::DivSIOp, arith::RemSIOp, math::AbsIOp>(op);
  if (isSigned && !from.isInteger(64) && !from.isInteger(1))
    for (auto [value, operand] : llvm::zip(values, operands))
      value = resize(operand, from, b.ops.getI32Type(), true);
  Operation *wide = b.ops.create(b.loc, op->getName().getIdentifier(), values, laneType,
                                 op->getAttrDictionary().getValue());
  Val result(b, wide->getResult(0));
  if (isa<arith::SelectOp>(op) || to.isInteger(1))
    return result;
  return isa<FloatType>(to) ? roundTo(result, to) : resize(result, result.element(), to, false);
}

SmallVector<Val> evaluateValues(Builder &b, Block &block, ArrayRef<Val> arguments, int64_t lanes,
                                ValueRange wanted, OtherOps others) {
  DenseMap<Value, Val> known;
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    known[argument] = value;
  // What a body takes from outside is a constant.
  auto lookUp = [&](Value value) {
    Val found = known.lookup(value);
    return found ? found : applyToLanes(b, value.getDefiningOp(), {}, lanes);
  };
  auto lookUpAll = [&](ValueRange values) { return llvm::map_to_vector(values, lookUp); };
  std::function<void(Block &)> run = [&](Block &ops) {
    for (Operation &op : ops.without_terminator()) {
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        auto state = llvm::to_vector_of<Var>(lookUpAll(loop.getInitArgs()));
        auto bind = [&](ValueRange values) {
          for (auto [value, variable] : llvm::zip_equal(values, state))
            known[value] = variable.get();
        };
        b.loop(0, loop.getStaticTripCount().value_or(APInt()).getZExtValue(), 1, [&](Val) {
          bind(loop.getRegionIterArgs());
          run(*loop.getBody());
          for (auto [variable, value] : llvm::zip_equal(state, loop.getYieldedValues()))
            variable.set(lookUp(value));
        });
        bind(loop.getResults());
        continue;
      }
      SmallVector<Val> operands = lookUpAll(op.getOperands());
      Val result = isa<linalg::IndexOp, ReadOp>(op) ? others(&op, operands)
                                                    : applyToLanes(b, &op, operands, lanes);
      known[op.getResult(0)] = result;
    }
  };
  run(block);
  return lookUpAll(wanted);
}

} // namespace tenon::backend
