#include "runtime/device/Device.h"

#include "runtime/device/Machine.h"
#include "runtime/device/cpu/CpuDevice.h"
#include "runtime/device/cuda/CudaDevice.h"

namespace tenon {

void Device::uploadNow(char *to, const char *staging, int64_t bytes) {
  upload(to, staging, bytes);
  finish();
}

void Device::downloadNow(char *staging, const char *from, int64_t bytes) {
  download(staging, from, bytes);
  finish();
}

const fb::TargetT &findTarget(const fb::ArtifactT &artifact, std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto &target : artifact.targets) {
    if (name.empty() || target->name == name)
      return *target;
    names.emplace_back(target->name);
  }
  fail("the artifact has no target '{}': it was compiled for {}", name, joined(names));
}

OpenDevice openDevice(const fb::ArtifactT &artifact, std::string_view targetName, int threads) {
  std::vector<const fb::TargetT *> targets;
  if (!targetName.empty())
    targets.push_back(&findTarget(artifact, targetName));
  else
    for (bool cpu : {false, true})
      for (const auto &target : artifact.targets)
        if (isCpuTarget(*target) == cpu)
          targets.push_back(target.get());

  std::vector<std::string> obstacles;
  for (const fb::TargetT *target : targets) {
    if (isCpuTarget(*target)) {
      if (target->architecture.empty() || hostRuns(target->architecture))
        return {target, openCpu(*target, threads > 0 ? threads : usableCores())};
      obstacles.push_back(std::format("it needs an {} processor, and this one is {}",
                                      target->architecture, hostArchitecture()));
      continue;
    }
    GpuSurvey survey = surveyGpus();
    std::vector<std::string> found;
    for (const Gpu &gpu : survey.gpus) {
      if (gpu.runs(target->name))
        return {target, openGpu(*target, gpu)};
      found.push_back(std::format("GPU {} ({}) is {}", gpu.ordinal, gpu.name, gpu.target()));
    }
    if (found.empty())
      found.push_back(survey.absence);
    obstacles.push_back(std::format("it needs an {} GPU, and {}", target->name, joined(found)));
  }
  fail("the artifact cannot run here: {}. Compile it on this machine with --target {}.",
       joined(obstacles, "; or "), defaultTarget());
}

} // namespace tenon
