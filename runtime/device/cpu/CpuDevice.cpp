#include "runtime/device/cpu/CpuDevice.h"

#include "runtime/device/Machine.h"
#include "runtime/device/ThreadPool.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>

namespace tenon {
namespace {

/// A shared object loaded from memory.
class SharedObject {
public:
  explicit SharedObject(const std::vector<uint8_t> &code)
      : file(fdopen(memfd_create("tenon-kernels", MFD_CLOEXEC), "w")) {
    if (!file || std::fwrite(code.data(), 1, code.size(), file.get()) != code.size() ||
        std::fflush(file.get()) != 0)
      fail("cannot stage the artifact's code: {}", std::strerror(errno));
    std::string path = std::format("/proc/self/fd/{}", fileno(file.get()));
    library.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!library)
      fail("cannot load the artifact's code: {}", dlerror());
  }

  abi::CpuKernel kernel(const std::string &name) const {
    void *symbol = dlsym(library.get(), name.c_str());
    if (!symbol)
      fail("the artifact's code has no kernel '{}'", name);
    return reinterpret_cast<abi::CpuKernel>(symbol);
  }

private:
  struct Close {
    void operator()(std::FILE *file) const { std::fclose(file); }
    void operator()(void *library) const { dlclose(library); }
  };

  /// Stays open: the loader knows libraries by path, and would take another for this one if it
  /// came with the same descriptor.
  std::unique_ptr<std::FILE, Close> file;
  std::unique_ptr<void, Close> library;
};

class CpuEvent final : public Event {
public:
  void record() override {}
  void wait() override {}
};

uint64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class CpuDevice final : public Device {
public:
  CpuDevice(const fb::TargetT &target, int threads) : pool(threads) {
    for (const auto &module : target.modules)
      modules.emplace_back(module->code);
    for (const auto &kernel : target.kernels) {
      kernels.push_back(modules[kernel->module_].kernel(kernel->name));
      scratchStride = std::max(scratchStride, paddedBytes(kernel->scratch_bytes));
    }
    scratch = allocate(scratchStride * threads);
  }

  std::string name() const override {
    return std::format("CPU ({}, {} thread{})", hostArchitecture(), pool.size(),
                       pool.size() == 1 ? "" : "s");
  }
  bool isHost() const override { return true; }
  int64_t freeBytes() override { return availableMemory(); }

  /// The system zeroes pages when they are first touched, so an unused context costs nothing.
  Memory allocate(int64_t bytes) override {
    size_t size = paddedBytes(bytes);
    void *start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
      fail("out of memory: cannot allocate {} more", formatBytes(bytes));
    madvise(start, size, MADV_HUGEPAGE);
    return {static_cast<char *>(start), [size](char *memory) { munmap(memory, size); }};
  }
  Memory allocateStaging(int64_t bytes) override { return allocate(bytes); }

  void upload(char *to, const char *staging, int64_t bytes) override { copy(to, staging, bytes); }
  void download(char *staging, const char *from, int64_t bytes) override {
    copy(staging, from, bytes);
  }
  void copy(char *to, const char *from, int64_t bytes) override { std::memcpy(to, from, bytes); }

  void launch(const KernelCall &call) override {
    if (call.stamps)
      call.stamps->lines[0].start = nanoseconds();
    pool.run(call.blocks, [this, &call](int64_t block, int thread) {
      kernels[call.kernel](call.rowBegin, call.rowEnd, call.span, static_cast<int32_t>(block),
                           scratch.get() + thread * scratchStride,
                           reinterpret_cast<void *const *>(call.buffers.data()));
    });
    if (call.stamps)
      call.stamps->lines[0].end = nanoseconds();
  }

  std::function<void()> record(std::vector<KernelCall> calls) override {
    return [this, calls = std::move(calls)] {
      for (const KernelCall &call : calls)
        launch(call);
    };
  }

  std::unique_ptr<Event> makeEvent() override { return std::make_unique<CpuEvent>(); }
  void finish() override {}

private:
  ThreadPool pool;
  std::vector<SharedObject> modules;
  std::vector<abi::CpuKernel> kernels;
  int64_t scratchStride = 0;
  Memory scratch;
};

} // namespace

std::unique_ptr<Device> openCpu(const fb::TargetT &target, int threads) {
  return std::make_unique<CpuDevice>(target, threads);
}

} // namespace tenon
