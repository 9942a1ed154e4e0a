#include "runtime/device/cuda/CudaDevice.h"

#include "runtime/Stopwatch.h"
#include "runtime/device/cuda/Driver.h"

#include <bit>

namespace tenon {
namespace {

using cuda::driver;

/// Left to the driver, for graphs and the kernels' stacks.
constexpr int64_t kDriverReserve = 256 * kMebibyte;

CUdeviceptr onDevice(const char *address) { return std::bit_cast<CUdeviceptr>(address); }

/// The GPU's primary context, which other CUDA code in the process shares.
class Context {
public:
  explicit Context(int ordinal) {
    Stopwatch watch;
    TENON_CUDA(cuDeviceGet, &device, ordinal);
    TENON_CUDA(cuDevicePrimaryCtxRetain, &context, device);
    startSeconds = api.startSeconds + watch.lap();
  }
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;
  ~Context() { api.cuDevicePrimaryCtxRelease(device); }

  /// Calls may come from any thread. If this fails, so does the call that follows.
  void bind() const { api.cuCtxSetCurrent(context); }

  template <typename Object>
  using Owned = std::unique_ptr<Object, std::function<void(Object *)>>;

  template <typename Object>
  Owned<Object> own(Object *object, CUresult (*destroy)(Object *)) const {
    return {object, [this, destroy](Object *owned) {
              bind();
              destroy(owned);
            }};
  }

  double startSeconds = 0;

private:
  const cuda::Driver &api = driver();
  CUdevice device = 0;
  CUcontext context = nullptr;
};

class CudaDevice final : public Device {
public:
  CudaDevice(const fb::TargetT &target, const Gpu &gpu) : gpuName(gpu.name), context(gpu.ordinal) {
    context.bind();
    for (auto *owner : {&stream, &sideStream}) {
      CUstream created = nullptr;
      TENON_CUDA(cuStreamCreate, &created, CU_STREAM_NON_BLOCKING);
      *owner = context.own(created, driver().cuStreamDestroy);
    }
    for (const auto &module : target.modules) {
      CUmodule loaded = nullptr;
      TENON_CUDA(cuModuleLoadData, &loaded, module->code.data());
      modules.push_back(context.own(loaded, driver().cuModuleUnload));
    }
    for (const auto &kernel : target.kernels)
      kernels.push_back(loadKernel(*kernel));
  }

  std::string name() const override { return gpuName; }
  bool isHost() const override { return false; }
  double driverSeconds() const override { return context.startSeconds; }

  int64_t freeBytes() override {
    context.bind();
    size_t free = 0;
    size_t total = 0;
    TENON_CUDA(cuMemGetInfo, &free, &total);
    return std::max<int64_t>(0, static_cast<int64_t>(free) - kDriverReserve);
  }

  Memory allocate(int64_t bytes) override {
    context.bind();
    CUdeviceptr address = 0;
    CUresult result = driver().cuMemAlloc(&address, paddedBytes(bytes));
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
      fail("out of memory on {}: {} more are needed, and {} are available", gpuName,
           formatBytes(bytes), formatBytes(freeBytes()));
    cuda::check(result, "cuMemAlloc");
    Memory memory(std::bit_cast<char *>(address), [this](char *owned) {
      driver().cuStreamSynchronize(queue());
      driver().cuMemFree(onDevice(owned));
    });
    TENON_CUDA(cuMemsetD8Async, address, 0, paddedBytes(bytes), queue());
    return memory;
  }

  Memory allocateStaging(int64_t bytes) override {
    context.bind();
    void *address = nullptr;
    TENON_CUDA(cuMemAllocHost, &address, paddedBytes(bytes));
    return {static_cast<char *>(address), [this](char *owned) {
              driver().cuStreamSynchronize(queue());
              driver().cuMemFreeHost(owned);
            }};
  }

  void upload(char *to, const char *staging, int64_t bytes) override {
    TENON_CUDA(cuMemcpyHtoDAsync, onDevice(to), staging, bytes, queue());
  }
  void download(char *staging, const char *from, int64_t bytes) override {
    TENON_CUDA(cuMemcpyDtoHAsync, staging, onDevice(from), bytes, queue());
  }
  void copy(char *to, const char *from, int64_t bytes) override {
    TENON_CUDA(cuMemcpyDtoDAsync, onDevice(to), onDevice(from), bytes, queue());
  }
  void uploadNow(char *to, const char *staging, int64_t bytes) override {
    context.bind();
    TENON_CUDA(cuMemcpyHtoDAsync, onDevice(to), staging, bytes, sideStream.get());
    TENON_CUDA(cuStreamSynchronize, sideStream.get());
  }
  void downloadNow(char *staging, const char *from, int64_t bytes) override {
    context.bind();
    TENON_CUDA(cuMemcpyDtoHAsync, staging, onDevice(from), bytes, sideStream.get());
    TENON_CUDA(cuStreamSynchronize, sideStream.get());
  }

  void launch(const KernelCall &call) override {
    const Kernel &kernel = kernels[call.kernel];
    CUlaunchAttribute overlap{};
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
    CUlaunchConfig config{};
    config.gridDimX = call.blocks;
    config.blockDimX = kernel.declared->threads;
    config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
    config.sharedMemBytes = kernel.declared->scratch_bytes;
    config.attrs = &overlap;
    config.numAttrs = call.overlaps && followsKernel ? 1 : 0;
    config.hStream = queue();

    std::vector<const void *> arguments = {&call.rowBegin, &call.rowEnd, &call.span};
    for (char *const &buffer : call.buffers)
      arguments.push_back(static_cast<const void *>(&buffer));
    arguments.push_back(static_cast<const void *>(&call.stamps));
    cuda::check(driver().cuLaunchKernelEx(&config, kernel.function,
                                          const_cast<void **>(arguments.data()), nullptr),
                kernel.declared->name.c_str());
    followsKernel = true;
  }

  std::function<void()> record(std::vector<KernelCall> calls) override {
    Context::Owned<CUgraph_st> graph = capture(calls);
    CUgraphExec instance = nullptr;
    TENON_CUDA(cuGraphInstantiateWithFlags, &instance, graph.get(), 0);
    std::shared_ptr<CUgraphExec_st> owned = context.own(instance, driver().cuGraphExecDestroy);
    return [this, owned] { TENON_CUDA(cuGraphLaunch, owned.get(), queue()); };
  }

  std::unique_ptr<Event> makeEvent() override {
    context.bind();
    CUevent event = nullptr;
    TENON_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    return std::make_unique<CudaEvent>(*this, context.own(event, driver().cuEventDestroy));
  }

  void finish() override { TENON_CUDA(cuStreamSynchronize, queue()); }

private:
  struct Kernel {
    const fb::KernelT *declared;
    CUfunction function;
  };

  struct CudaEvent final : Event {
    CudaEvent(CudaDevice &device, Context::Owned<CUevent_st> event)
        : device(device), event(std::move(event)) {}

    void record() override { TENON_CUDA(cuEventRecord, event.get(), device.queue()); }
    void wait() override { TENON_CUDA(cuEventSynchronize, event.get()); }

    CudaDevice &device;
    Context::Owned<CUevent_st> event;
  };

  /// The stream, ready for one more piece of work.
  CUstream queue() {
    context.bind();
    followsKernel = false;
    return stream.get();
  }

  Kernel loadKernel(const fb::KernelT &kernel) {
    CUfunction function = nullptr;
    const char *name = kernel.name.c_str();
    cuda::check(driver().cuModuleGetFunction(&function, modules[kernel.module_].get(), name), name);
    cuda::check(driver().cuFuncSetAttribute(function,
                                            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                            kernel.scratch_bytes),
                name);
    // Kernels can share a multiprocessor only if they agree on how its memory is divided.
    TENON_CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
               CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
    return {&kernel, function};
  }

  Context::Owned<CUgraph_st> capture(const std::vector<KernelCall> &calls) {
    TENON_CUDA(cuStreamBeginCapture, queue(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    CUgraph graph = nullptr;
    try {
      for (const KernelCall &call : calls)
        launch(call);
    } catch (...) {
      // The stream is of no use until its capture ends.
      if (driver().cuStreamEndCapture(queue(), &graph) == CUDA_SUCCESS)
        driver().cuGraphDestroy(graph);
      throw;
    }
    TENON_CUDA(cuStreamEndCapture, queue(), &graph);
    return context.own(graph, driver().cuGraphDestroy);
  }

  std::string gpuName;
  Context context;
  Context::Owned<CUstream_st> stream, sideStream;
  std::vector<Context::Owned<CUmod_st>> modules;
  std::vector<Kernel> kernels;
  /// A kernel can wait for another by itself, but not for a copy.
  bool followsKernel = false;
};

} // namespace

std::unique_ptr<Device> openGpu(const fb::TargetT &target, const Gpu &gpu) {
  return std::make_unique<CudaDevice>(target, gpu);
}

} // namespace tenon
