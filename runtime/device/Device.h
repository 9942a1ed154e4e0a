// What the runtime needs of a processor: memory, and one queue of work that runs in order.
#pragma once

#include "runtime/Sizes.h"
#include "runtime/artifact/Abi.h"
#include "runtime/artifact/Artifact_generated.h"

#include <functional>
#include <memory>
#include <vector>

namespace tenon {

/// It must not outlive its device. Freeing it waits for the queue.
using Memory = std::unique_ptr<char, std::function<void(char *)>>;

/// The room that a buffer takes: kernels may load a little past its end.
constexpr int64_t paddedBytes(int64_t bytes) {
  return roundUp(bytes, abi::kAlignment) + abi::kAlignment;
}

struct KernelCall {
  int kernel;
  int64_t blocks;
  int32_t rowBegin = 0, rowEnd = 0, span = 0;
  std::vector<char *> buffers;
  bool overlaps = false;
  /// In the device's memory, or null.
  abi::Stamps *stamps = nullptr;
};

/// A point in the queue.
class Event {
public:
  virtual ~Event() = default;
  /// Moves the event to the end of the queue.
  virtual void record() = 0;
  /// Returns at once if it was never recorded.
  virtual void wait() = 0;
};

/// A processor with one target's kernels loaded.
class Device {
public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  /// Whether it is the host itself: kernels can read any address, and work is done when queued.
  virtual bool isHost() const = 0;
  virtual int64_t freeBytes() = 0;
  /// How long it took to start the device's driver.
  virtual double driverSeconds() const { return 0; }

  /// Zeroed, aligned and padded.
  virtual Memory allocate(int64_t bytes) = 0;
  /// Host memory for `upload` and `download`, which use it only when the queue reaches them.
  virtual Memory allocateStaging(int64_t bytes) = 0;

  virtual void upload(char *to, const char *staging, int64_t bytes) = 0;
  virtual void download(char *staging, const char *from, int64_t bytes) = 0;
  virtual void copy(char *to, const char *from, int64_t bytes) = 0;
  /// These two need not wait for the queue, nor hold it up. They return when the copy is done.
  virtual void uploadNow(char *to, const char *staging, int64_t bytes);
  virtual void downloadNow(char *staging, const char *from, int64_t bytes);
  virtual void launch(const KernelCall &call) = 0;
  /// Returns a function that queues all these calls at little cost, any number of times.
  virtual std::function<void()> record(std::vector<KernelCall> calls) = 0;

  virtual std::unique_ptr<Event> makeEvent() = 0;
  /// Waits until the queue is empty.
  virtual void finish() = 0;
};

struct OpenDevice {
  const fb::TargetT *target;
  std::unique_ptr<Device> device;
};

inline bool isCpuTarget(const fb::TargetT &target) { return target.name == "cpu"; }

/// The first target if `name` is empty. Fails, listing them, if none has this name.
const fb::TargetT &findTarget(const fb::ArtifactT &artifact, std::string_view name);

/// Opens a device for the target of this name, or, if that is empty, for any that this machine
/// runs, a GPU's first. With 0 `threads`, the CPU uses every usable core.
OpenDevice openDevice(const fb::ArtifactT &artifact, std::string_view targetName, int threads);

} // namespace tenon
