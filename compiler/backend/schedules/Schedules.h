// How the blocks of a kernel share the work of each anchor.
//
// Every anchor has a portable schedule, written for a `Team`. It is what the CPU runs, and what a
// GPU runs when the tensor cores cannot give the same products. Contraction, attention and index
// scores also have schedules for Hopper.
#pragma once

#include "compiler/backend/tiling/Task.h"

namespace tenon::backend {

/// The keys that partial attention deals out to its shares at a time.
constexpr int64_t shareKeys(int64_t headWidth) { return headWidth > 128 ? 32 : 64; }

/// Adds the tasks of `fused` to `tiling`.
void schedule(Tiling &tiling, FusedOp fused);

void scheduleRows(Tiling &tiling, FusedOp fused);
void scheduleFlush(Tiling &tiling, FlushOp flush);
void scheduleContraction(Tiling &tiling, FusedOp fused);
/// Takes a `tenon.attention` or a `tenon.partial_attention`.
void scheduleAttention(Tiling &tiling, Operation *op);
void scheduleScores(Tiling &tiling, IndexScoresOp op);
void scheduleTopK(Tiling &tiling, TopKOp op);
void scheduleToTensor(Tiling &tiling, ToTensorOp op);
void scheduleSampling(Tiling &tiling, OutputOp output);

/// The kernel that makes seeded weights, as Abi.h describes it.
Task &scheduleFill(Tiling &tiling);

} // namespace tenon::backend
