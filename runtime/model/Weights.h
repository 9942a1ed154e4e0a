#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/model/MemoryPlan.h"

#include <optional>

namespace tenon {

struct WeightOptions {
  /// The checkpoint. If empty, the one that the artifact was compiled from.
  std::filesystem::path path;
  /// In place of a checkpoint, the values that `tenon synth` writes for this seed.
  std::optional<uint64_t> randomSeed;
  /// Told the bytes loaded so far, and their total.
  std::function<void(int64_t, int64_t)> progress;
};

/// A target's weights and constants, on the device.
class Weights {
public:
  /// Checks every tensor of the checkpoint before it uploads any.
  Weights(const fb::ArtifactT &artifact, const fb::TargetT &target, const MemoryPlan &plan,
          Device &device, const WeightOptions &options);

  char *weight(int index) const { return weights[index]; }
  char *constant(int index) const { return constants[index]; }

  /// A hash of every byte of every tensor in the checkpoint, or of the seed. The first call reads
  /// them all, and fails if their files have changed since they were loaded.
  uint64_t digest() const;

  double loadSeconds = 0;
  /// The device's free memory at the fullest point of loading.
  int64_t leastFreeBytes = 0;

private:
  /// Kept only if kernels read from its mapping.
  std::unique_ptr<Checkpoint> checkpoint;
  std::filesystem::path path;
  std::string stamp;
  mutable std::optional<uint64_t> knownDigest;
  Memory memory;
  std::vector<char *> weights;
  std::vector<char *> constants;
};

} // namespace tenon
