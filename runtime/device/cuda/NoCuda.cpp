// Takes the place of this folder's other sources in a build without the CUDA toolkit.
#include "runtime/device/cuda/CudaDevice.h"

namespace tenon {

GpuSurvey surveyGpus() { return {.absence = "this Tenon was built without a CUDA toolkit"}; }

std::unique_ptr<Device> openGpu(const fb::TargetT &target, const Gpu &gpu) {
  fail("cannot open GPU {}: {}", gpu.ordinal, surveyGpus().absence);
}

} // namespace tenon
