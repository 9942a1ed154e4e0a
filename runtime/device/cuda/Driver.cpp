#include "runtime/device/cuda/Driver.h"

#include "runtime/Error.h"
#include "runtime/Stopwatch.h"
#include "runtime/device/cuda/Gpus.h"

#include <dlfcn.h>

#include <array>

namespace tenon {
namespace cuda {
namespace {

std::string describe(const Driver &driver, CUresult result) {
  const char *name = nullptr;
  const char *text = nullptr;
  if (driver.cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      driver.cuGetErrorString(result, &text) != CUDA_SUCCESS)
    return std::format("CUDA error {}", static_cast<int>(result));
  return std::format("{} ({})", text, name);
}

template <typename Function>
void lookUp(void *library, const char *symbol, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (!function)
    fail("the NVIDIA driver is too old for CUDA {}: it lacks {}", CUDA_VERSION / 1000, symbol);
}

Driver openDriver() {
  Stopwatch watch;
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    fail("no NVIDIA driver is installed (libcuda.so.1 cannot be opened)");
  Driver driver{};
#define TENON_QUOTE(name) #name
#define TENON_LOOK_UP(name) lookUp(library, TENON_QUOTE(name), driver.name);
  TENON_DRIVER_FUNCTIONS(TENON_LOOK_UP)
  if (CUresult result = driver.cuInit(0); result != CUDA_SUCCESS)
    fail("the NVIDIA driver reports: {}", describe(driver, result));
  driver.startSeconds = watch.lap();
  return driver;
}

Gpu describeGpu(int ordinal) {
  CUdevice device = 0;
  std::array<char, 256> name{};
  int major = 0;
  int minor = 0;
  TENON_CUDA(cuDeviceGet, &device, ordinal);
  TENON_CUDA(cuDeviceGetName, name.data(), name.size() - 1, device);
  TENON_CUDA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  TENON_CUDA(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return {ordinal, name.data(), major * 10 + minor};
}

} // namespace

const Driver &driver() {
  static const Driver opened = openDriver();
  return opened;
}

void check(CUresult result, const char *action) {
  if (result != CUDA_SUCCESS)
    fail("the GPU failed in {}: {}", action, describe(driver(), result));
}

} // namespace cuda

GpuSurvey surveyGpus() {
  GpuSurvey survey{.absence = "the NVIDIA driver finds no GPU"};
  try {
    int count = 0;
    TENON_CUDA(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ++ordinal)
      survey.gpus.push_back(cuda::describeGpu(ordinal));
  } catch (const Error &error) {
    survey.absence = error.what();
  }
  return survey;
}

} // namespace tenon
