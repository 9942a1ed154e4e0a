#pragma once

#include "runtime/model/Executor.h"

namespace tenon {

struct ModelOptions {
  /// One of the artifact's targets. If empty, any that this machine runs, a GPU's first.
  std::string target;
  /// For the CPU target. With 0, every usable core.
  int threads = 0;
  WeightOptions weights;
  Limits limits;
};

/// Numbers that sequences borrow: slots, or pages.
class NumberPool {
public:
  explicit NumberPool(int64_t size) : size(size) {}

  bool empty() const { return returned.empty() && fresh == size; }
  int32_t take();
  void give(int32_t number) { returned.push_back(number); }

private:
  int64_t size;
  int32_t fresh = 0;
  std::vector<int32_t> returned;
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
  NumberPool slots;
  /// There are enough for every sequence to fill its context.
  NumberPool pages;
};

} // namespace tenon
