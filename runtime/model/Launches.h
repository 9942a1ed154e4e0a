// Which kernels a step launches, on which rows.
#pragma once

#include "runtime/artifact/Artifact_generated.h"
#include "runtime/model/Step.h"

namespace tenon {

/// The first program that takes this many rows.
const fb::ProgramT &pickProgram(const fb::TargetT &target, int64_t rows);

struct PlacedLaunch {
  const fb::LaunchT *launch;
  int32_t rowBegin, rowEnd;
  int64_t blocks;
};

/// In order, without the launches that no wanted row needs, and with each slab's launches repeated
/// until they have covered their rows.
std::vector<PlacedLaunch> placeLaunches(const fb::ProgramT &program, Step step, int32_t span,
                                        int64_t slabBytes);

/// Bytes of weights and caches that a decode step reads when `batch` sequences have this length.
/// Weights that rows choose among are counted for one row.
int64_t decodeBytes(const fb::ArtifactT &artifact, const fb::TargetT &target, int64_t batch,
                    int64_t length);

} // namespace tenon
