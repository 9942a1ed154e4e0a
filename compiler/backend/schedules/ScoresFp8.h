// FP4 values times power-of-two scales, as the FP8 type E5M2. The tensor cores multiply that at
// twice the rate of bfloat16, and it holds such values exactly unless their scale is extreme.
#pragma once

#include "compiler/backend/tiling/Storage.h"

namespace tenon::backend {

struct Fp8 {
  /// Four values in each.
  Val words;
  /// A word that is 0 if they are exact.
  Val misfit;
};

bool suitsFp8(const Storage &storage);

/// From words of eight FP4 codes, which share the bit pattern `scale`.
Fp8 fp8FromCodes(Val codes, Val scale);
/// From an even number of words of two bfloat16.
Fp8 fp8FromPairs(Val pairs);

} // namespace tenon::backend
