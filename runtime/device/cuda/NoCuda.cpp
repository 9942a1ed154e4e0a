// Takes the place of this folder's other sources in a build without the CUDA toolkit.
#include "runtime/device/cuda/Gpus.h"

namespace tenon {

GpuSurvey surveyGpus() { return {.absence = "this Tenon was built without a CUDA toolkit"}; }

} // namespace tenon
