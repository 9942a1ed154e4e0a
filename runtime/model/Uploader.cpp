#include "runtime/model/Uploader.h"

#include "runtime/device/Machine.h"

#include <cstring>

namespace tenon {
namespace {

constexpr int64_t kStageBytes = 16 * kMebibyte;
constexpr int64_t kBytesPerTask = kMebibyte / 4;
/// More only contend for the page tables.
constexpr int kMostThreads = 12;

} // namespace

Uploader::Uploader(Device &device) : device(device), pool(std::min(usableCores(), kMostThreads)) {
  for (Stage &stage : stages)
    stage = {device.allocateStaging(kStageBytes), device.makeEvent()};
}

void Uploader::upload(char *to, std::string_view bytes) {
  while (!bytes.empty()) {
    if (used == kStageBytes) {
      stages[current].emptied->record();
      current = (current + 1) % stages.size();
      stages[current].emptied->wait();
      used = 0;
    }
    int64_t size = std::min<int64_t>(std::ssize(bytes), kStageBytes - used);
    char *staging = stages[current].memory.get() + used;
    pool.run(divideUp(size, kBytesPerTask), [&](int64_t task, int) {
      int64_t offset = task * kBytesPerTask;
      std::memcpy(staging + offset, bytes.data() + offset, std::min(kBytesPerTask, size - offset));
    });
    device.upload(to, staging, size);
    used += roundUp(size, abi::kAlignment);
    to += size;
    bytes.remove_prefix(size);
  }
}

} // namespace tenon
