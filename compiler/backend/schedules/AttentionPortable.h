// Attention by fused multiply-adds, with an online softmax over tiles of keys.
#pragma once

#include "compiler/backend/schedules/Attention.h"

namespace tenon::backend::portable {

constexpr int64_t kTileKeys = 64;
/// How far the fetching of keys runs ahead of their use.
constexpr int64_t kKeysAhead = 32;

/// On a CPU, starts fetching one group's part of a cache row. Rows lie too far apart for the
/// processor to guess.
void prefetchGroup(const Attention &attention, const View &view, Val place, const Index &group);

/// exp(z - peak), which is 0 for a hidden key even if all are hidden.
Val softmaxPower(Val z, Val peak);

/// The heads that `attendByChannels` takes at a time. They share the work of decoding each key.
inline int64_t headsTogether(int64_t heads) { return largestDivisor(heads, 8); }

/// Computes `heads` heads of one row, with channels in the lanes of its vectors.
void attendByChannels(const Attention &attention, Task &task, Val row, Val firstHead, int64_t heads,
                      Val share);

/// Whether enough queries see the same keys to fill the lanes of a CPU's vectors.
bool suitsQueryLanes(const Attention &attention);
void scheduleQueryLanes(const Attention &attention);

} // namespace tenon::backend::portable
