// Which kernels a step launches, on which rows.
#pragma once

#include "runtime/artifact/Artifact_generated.h"
#include "runtime/model/Step.h"

namespace tenon {

/// The first program that takes this many rows, or its candidate of that number if it has one.
const fb::ProgramT &pickProgram(const fb::TargetT &target, int64_t rows, int candidate = 0);

/// Null if the artifact has no draft head.
const fb::ProgramT *draftProgram(const fb::TargetT &target);

struct PlacedLaunch {
  const fb::LaunchT *launch;
  int32_t rowBegin, rowEnd;
  int64_t blocks;
};

/// In order, without the launches that no wanted row needs, and with each slab's launches repeated
/// until they have covered their rows.
std::vector<PlacedLaunch> placeLaunches(const fb::ProgramT &program, Step step, int32_t span,
                                        int64_t slabBytes);

} // namespace tenon
