#pragma once

#include "runtime/model/CachePool.h"

namespace tenon {

struct ModelOptions {
  /// One of the artifact's targets. If empty, any that this machine runs, a GPU's first.
  std::string target;
  /// For the CPU target. With 0, every usable core.
  int threads = 0;
  WeightOptions weights;
  Limits limits;
};

/// An artifact loaded on a device, with its weights and room for its sequences. Calls on a model
/// and its sequences must not overlap.
struct Model {
  /// The artifact must outlive the model.
  Model(const fb::ArtifactT &artifact, const ModelOptions &options);
  Model(const fb::ArtifactT &artifact, OpenDevice opened, const ModelOptions &options);
  Model(const Model &) = delete;
  Model &operator=(const Model &) = delete;
  ~Model() = default;

  /// The most device memory that it has taken, by the device's own count. Code is left out.
  int64_t peakBytes() const;

  const fb::ArtifactT &artifact;
  const fb::TargetT &target;
  const std::unique_ptr<Device> device;
  const int64_t availableBytes;
  const MemoryPlan plan;
  const Weights weights;
  Executor executor;
  CachePool pool;
};

} // namespace tenon
