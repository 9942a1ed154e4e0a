#include "compiler/backend/schedules/ScoresFp8.h"

namespace tenon::backend {

/// What is left of an exponent field of eight bits when it is written in five.
constexpr int64_t kRebias = 127 - 15;

static Val either(Val a, Val b) { return a | b; }

bool suitsFp8(const Storage &storage) {
  return storage.hasFastPairs() && isa<Float4E2M1FNType>(storage.planes[0].getElementType()) &&
         isa<Float8E8M0FNUType>(storage.planes[1].getElementType());
}

Fp8 fp8FromCodes(Val codes, Val scale) {
  Builder &b = codes.owner();
  // The bytes of the magnitudes 0, 0.5, 1, 1.5 and 2, 3, 4, 6. The first is 0 for any scale.
  Val low = (scale - (kRebias + 1)) * 0x04040400 + 0x06040000;
  Val high = (scale - (kRebias - 1)) * 0x04040404 + 0x06040200;
  Val magnitudes = codes & 0x77777777;
  SmallVector<Val> words;
  for (int64_t i = 0; i < codes.lanes(); ++i) {
    for (int64_t half : {0, 1}) {
      Val signs = pickBytes(codes[i] << 4, codes[i], b.i32(half ? 0xFBEA : 0xD9C8));
      words.push_back(pickBytes(low, high, magnitudes[i] >> 16 * half) | (signs & 0x80808080));
    }
  }
  // The exponents of 0.5 and of 6 must both be those of normal numbers.
  Val fits = (scale >= kRebias + 2) & (scale <= kRebias + 28);
  return {join(words), select(fits, 0, fold(magnitudes, either))};
}

Fp8 fp8FromPairs(Val pairs) {
  Builder &b = pairs.owner();
  auto scaled = [&](Val values, int64_t exponent) {
    return multiplyPairs(values, powerPair(b.i32(127 + exponent)));
  };
  // The sign, five bits of the exponent and two of the fraction.
  Val kept = scaled(pairs, -kRebias) & 0x8FE08FE0;
  Val infinite = (kept + 0x00800080) & 0x10001000;
  Val bytes = (kept & 0x80008000) | ((kept << 3) & 0x7F007F00);
  SmallVector<Val> words;
  for (int64_t i = 0; i < pairs.lanes(); i += 2)
    words.push_back(pickBytes(bytes[i], bytes[i + 1], b.i32(0x7531)));
  return {join(words), fold((scaled(kept, kRebias) ^ pairs) | infinite, either)};
}

} // namespace tenon::backend
