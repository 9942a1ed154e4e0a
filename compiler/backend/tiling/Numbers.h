// Moves numbers between memory, where they have their own width, and lanes, where every float is
// an `f32` and every narrow integer an `i32`.
#pragma once

#include "compiler/backend/tiling/Index.h"

namespace tenon::backend {

/// The bits that an element takes in memory.
int64_t bitsOf(Type element);
int64_t bytesOf(Type element, int64_t count);

/// The type of a lane that holds `element`.
Type laneTypeOf(Type element);

/// The value of the bit pattern of an `element`.
Val widen(Val bits, Type element);
/// The nearest value that `element` holds.
Val roundTo(Val value, Type element);
/// The bit pattern of a value that `element` holds.
Val narrow(Val value, Type element);

/// Rounds each two lanes to a word of two bfloat16. For GPUs.
Val packPairs(Val values, bool relu = false);
/// The reverse, which is exact.
Val unpackPairs(Val pairs);
/// A word of two bfloat16 that both have this exponent field and no fraction.
inline Val powerPair(Val exponent) { return exponent * 0x00800080; }
/// Multiplies words of two bfloat16.
Val multiplyPairs(Val lhs, Val rhs);

/// As `tile.pick_bytes`.
Val pickBytes(Val low, Val high, Val nibbles);

/// 2 to the power of each lane, as the GPU approximates it.
Val fastExp2(Val powers);

Val loadWords(Val address, int64_t words = 1);
void storeWords(Val words, Val address);
Val load(Val address, Type element, int64_t lanes = 1);
void store(Val value, Val address, Type element);

/// The address of element `index` of the array at `base`. The index must start a byte.
Val addressOf(Val base, int64_t bits, const Index &index);
inline Val addressOf(Val base, Type element, const Index &index) {
  return addressOf(base, bitsOf(element), index);
}

/// The bit patterns of elements of an array, in as few accesses as their indices allow. `base` is
/// aligned to `alignment` elements.
Val gatherFields(Val base, int64_t bits, ArrayRef<Index> columns, int64_t alignment);
inline Val gatherBits(Val base, Type element, ArrayRef<Index> columns, int64_t alignment) {
  return gatherFields(base, bitsOf(element), columns, alignment);
}
inline Val gather(Val base, Type element, ArrayRef<Index> columns, int64_t alignment) {
  return widen(gatherBits(base, element, columns, alignment), element);
}

/// Repeats a scalar `arith` or `math` op on lanes.
Val applyToLanes(Builder &b, Operation *op, ArrayRef<Val> operands, int64_t lanes);

/// Gives the result of a `linalg.index` or a `tenon.read`.
using OtherOps = function_ref<Val(Operation *, ArrayRef<Val> operands)>;

/// Evaluates a block of scalar ops on lanes, for some of its values or for the one that it yields.
SmallVector<Val> evaluateValues(Builder &b, Block &block, ArrayRef<Val> arguments, int64_t lanes,
                                ValueRange wanted, OtherOps others = {});
inline Val evaluateBlock(Builder &b, Block &block, ArrayRef<Val> arguments, int64_t lanes,
                         OtherOps others = {}) {
  return evaluateValues(b, block, arguments, lanes, block.getTerminator()->getOperands(),
                        others)[0];
}

} // namespace tenon::backend
