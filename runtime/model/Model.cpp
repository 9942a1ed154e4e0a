#include "runtime/model/Model.h"

namespace tenon {

Model::Model(const fb::ArtifactT &artifact, const ModelOptions &options)
    : Model(artifact, openDevice(artifact, options.target, options.threads), options) {}

Model::Model(const fb::ArtifactT &artifact, OpenDevice opened, const ModelOptions &options)
    : artifact(artifact), target(*opened.target), device(std::move(opened.device)),
      availableBytes(device->freeBytes()),
      plan(fitMemory(artifact, target, options.limits, availableBytes, device->name(),
                     device->isHost())),
      weights(artifact, target, plan, *device, options.weights),
      executor(artifact, target, plan, *device, weights), pool(artifact, plan, *device, executor) {}

int64_t Model::peakBytes() const {
  return availableBytes - std::min(weights.leastFreeBytes, device->freeBytes());
}

} // namespace tenon
