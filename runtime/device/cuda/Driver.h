// The CUDA driver, opened at run time so that `tenon` also starts on a machine without one.
#pragma once

#include <cuda.h>

namespace tenon::cuda {

#define TENON_DRIVER_FUNCTIONS(X)                                                                  \
  X(cuCtxSetCurrent)                                                                               \
  X(cuDeviceGet)                                                                                   \
  X(cuDeviceGetAttribute)                                                                          \
  X(cuDeviceGetCount)                                                                              \
  X(cuDeviceGetName)                                                                               \
  X(cuDevicePrimaryCtxRelease)                                                                     \
  X(cuDevicePrimaryCtxRetain)                                                                      \
  X(cuEventCreate)                                                                                 \
  X(cuEventDestroy)                                                                                \
  X(cuEventRecord)                                                                                 \
  X(cuEventSynchronize)                                                                            \
  X(cuFuncSetAttribute)                                                                            \
  X(cuGetErrorName)                                                                                \
  X(cuGetErrorString)                                                                              \
  X(cuGraphDestroy)                                                                                \
  X(cuGraphExecDestroy)                                                                            \
  X(cuGraphInstantiateWithFlags)                                                                   \
  X(cuGraphLaunch)                                                                                 \
  X(cuInit)                                                                                        \
  X(cuLaunchKernelEx)                                                                              \
  X(cuMemAlloc)                                                                                    \
  X(cuMemAllocHost)                                                                                \
  X(cuMemFree)                                                                                     \
  X(cuMemFreeHost)                                                                                 \
  X(cuMemGetInfo)                                                                                  \
  X(cuMemcpyDtoDAsync)                                                                             \
  X(cuMemcpyDtoHAsync)                                                                             \
  X(cuMemcpyHtoDAsync)                                                                             \
  X(cuMemsetD8Async)                                                                               \
  X(cuModuleGetFunction)                                                                           \
  X(cuModuleLoadData)                                                                              \
  X(cuModuleUnload)                                                                                \
  X(cuStreamBeginCapture)                                                                          \
  X(cuStreamCreate)                                                                                \
  X(cuStreamDestroy)                                                                               \
  X(cuStreamEndCapture)                                                                            \
  X(cuStreamSynchronize)

/// cuda.h renames functions to their current versions with macros. Those apply to these members
/// and to the symbols looked up alike, so a call always matches its prototype.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator.
#define TENON_DECLARE(name) decltype(&::name) name;
  TENON_DRIVER_FUNCTIONS(TENON_DECLARE)
#undef TENON_DECLARE
  double startSeconds;
};

/// Opens and initializes the driver on first use, or fails saying why it cannot.
const Driver &driver();

/// Fails with the driver's own words unless `result` is success.
void check(CUresult result, const char *action);

} // namespace tenon::cuda

#define TENON_CUDA(function, ...)                                                                  \
  ::tenon::cuda::check(::tenon::cuda::driver().function(__VA_ARGS__), #function)
