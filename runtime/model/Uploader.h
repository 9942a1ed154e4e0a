#pragma once

#include "runtime/device/Device.h"
#include "runtime/device/ThreadPool.h"

#include <array>

namespace tenon {

/// Moves ordinary memory to a device. Several threads fill one staging buffer while the device
/// empties another.
class Uploader {
public:
  explicit Uploader(Device &device);

  /// Queues the copy. `bytes` may be freed on return.
  void upload(char *to, std::string_view bytes);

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
