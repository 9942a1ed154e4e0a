#include "runtime/model/Model.h"

namespace tenon {

int32_t NumberPool::take() {
  if (returned.empty())
    return fresh++;
  int32_t number = returned.back();
  returned.pop_back();
  return number;
}

Model::Model(const fb::ArtifactT &artifact, const ModelOptions &options)
    : Model(artifact, openDevice(artifact, options.target, options.threads), options) {}

Model::Model(const fb::ArtifactT &artifact, OpenDevice opened, const ModelOptions &options)
    : artifact(artifact), target(*opened.target), device(std::move(opened.device)),
      availableBytes(device->freeBytes()),
      plan(fitMemory(artifact, target, options.limits, availableBytes, device->name())),
      weights(artifact, target, plan, *device, options.weights),
      executor(artifact, target, plan, *device, weights), slots(plan.limits.sequences),
      pages(plan.limits.sequences * plan.pagesPerSequence) {}

int64_t Model::peakBytes() const {
  return availableBytes - std::min(weights.leastFreeBytes, device->freeBytes());
}

} // namespace tenon
