#pragma once

#include "runtime/checkpoint/CheckpointWriter.h"

namespace tenon {

/// The options that give a checkpoint the artifact's config, tokenizer and kind of file.
WriterOptions optionsFor(const fb::ArtifactT &artifact);

/// Writes a checkpoint with seeded values for every source. Only `sources` and `slices` of each
/// weight are read.
void writeSeededCheckpoint(const std::filesystem::path &folder, const WeightList &weights,
                           uint64_t seed, WriterOptions options = {});

} // namespace tenon
