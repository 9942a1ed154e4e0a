// Top-k and sampling both look for a cut in an order. They count in integers, so that the result
// does not depend on which thread comes first.
#pragma once

#include "compiler/backend/tiling/Task.h"

namespace tenon::backend {

/// Bits that order, without a sign, as the values do. None may be NaN.
Val orderOf(Val values);
/// The reverse.
Val valueOf(Val order);
/// As `orderOf`, but values that are not finite get 0, which is below all.
Val keyOf(Val values);
/// Turns infinities into NaN, which a maximum ignores.
inline Val finite(Val values) { return fma(values, 0.0, values); }
Val isAbove(Val key, Val other);

struct Cut {
  /// A key or a bin.
  Val place;
  /// The weight still needed once all that comes before it has been taken.
  Val rest;
};

/// The first of `count` bins at which their weights add up to `need`, or else the last. `count` is
/// a power of two. Each warp works this out for itself.
Cut findBin(Task &task, Val bins, int64_t count, Val need);

/// The keys from `low` to `low + 2^bits - 1`.
struct KeyRange {
  Val low, bits;
};

/// Takes keys and their weights, or no weights if each counts as 1.
using VisitKey = function_ref<void(Val, Val)>;

/// The largest key such that the keys from it up weigh at least `need`, or else the lowest of the
/// range. It starts with a barrier, and needs another before it runs again.
Cut findCut(Task &task, KeyRange range, Val need, function_ref<void(VisitKey)> forEachKey);

} // namespace tenon::backend
