#pragma once

#include "runtime/device/Device.h"
#include "runtime/device/ThreadPool.h"

#include <array>

#include <span>

namespace tenon {

/// Moves ordinary memory to a device. Several threads fill one staging buffer while the device
/// empties another.
class Uploader {
public:
  explicit Uploader(Device &device);

  /// Queues the copy. `bytes` may be freed on return.
  void upload(char *to, std::string_view bytes);
  /// The same for bytes that `make` writes, in parts of whole units. It must not throw.
  using Maker = std::function<void(std::span<char> part, int64_t offset)>;
  void upload(char *to, int64_t bytes, int64_t unit, const Maker &make);

private:
  struct Stage {
    Memory memory;
    std::unique_ptr<Event> emptied;
  };

  Device &device;
  ThreadPool pool;
  std::array<Stage, 3> stages;
  size_t current = 0;
  int64_t used = 0;
};

} // namespace tenon
