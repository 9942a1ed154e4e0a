#pragma once

#include "runtime/model/Launches.h"
#include "runtime/model/Weights.h"

#include <array>
#include <map>

namespace tenon {

struct KernelProfile {
  int64_t launches = 0;
  double seconds = 0;
  int64_t weightBytes = 0;
};

/// By index in the target's kernels.
using Profile = std::map<int, KernelProfile>;

/// Owns the memory that steps read and write, and queues them on the device.
class Executor {
public:
  Executor(const fb::ArtifactT &artifact, const fb::TargetT &target, const MemoryPlan &plan,
           Device &device, const Weights &weights);

  /// Returns without waiting, and with no further need of the step's inputs.
  void enqueue(Step step);

  /// Enters page numbers in a slot's part of the page table, from its page `first` on.
  void mapPages(int32_t slot, int64_t first, std::span<const int32_t> pages);

  /// Waits for the queue, and appends device memory to `bytes`.
  void read(const char *from, int64_t size, std::string &bytes);

  char *output(size_t port) const { return outputs[port].get(); }
  char *plane(size_t cache, size_t plane) const { return caches[cache][plane].get(); }

  /// While this is not null, kernels run one at a time and add their times to it.
  void setProfile(Profile *into) { profile = into; }

private:
  struct Stage {
    Memory memory;
    std::unique_ptr<Event> emptied;
  };

  void uploadStep(Step step, int64_t capacity);
  void copySampledTokens(Step step, char *tokens);
  std::vector<KernelCall> bind(std::span<const PlacedLaunch> launches, int32_t span,
                               int64_t capacity) const;
  char *address(const fb::Buffer &buffer, const StepLayout &layout, int64_t capacity) const;
  void launchTimed(std::span<const PlacedLaunch> launches, std::span<const KernelCall> calls,
                   const std::function<void()> &replay);

  const fb::ArtifactT &artifact;
  const fb::TargetT &target;
  const MemoryPlan &plan;
  Device &device;
  const Weights &weights;

  std::vector<std::vector<Memory>> caches;
  std::vector<Memory> outputs;
  Memory pageTable, arena, slab, stepBuffer;

  Memory pageStaging, readStaging;
  /// The host writes one step while the device has yet to read those before it.
  std::array<Stage, 3> stages;
  size_t nextStage = 0;

  /// Programs with a row limit, recorded for each count of rows.
  std::map<int32_t, std::function<void()>> replays;
  Profile *profile = nullptr;
};

} // namespace tenon
