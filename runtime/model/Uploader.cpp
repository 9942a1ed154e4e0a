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
  upload(to, std::ssize(bytes), 1, [&](std::span<char> part, int64_t offset) {
    std::memcpy(part.data(), bytes.data() + offset, part.size());
  });
}

void Uploader::upload(char *to, int64_t bytes, int64_t unit, const Maker &make) {
  int64_t perTask = kBytesPerTask / unit * unit;
  for (int64_t done = 0; done < bytes;) {
    if (kStageBytes - used < unit) {
      stages[current].emptied->record();
      current = (current + 1) % stages.size();
      stages[current].emptied->wait();
      used = 0;
    }
    int64_t size = std::min(bytes - done, (kStageBytes - used) / unit * unit);
    char *staging = stages[current].memory.get() + used;
    pool.run(divideUp(size, perTask), [&](int64_t task, int) {
      int64_t offset = task * perTask;
      make({staging + offset, staging + std::min(offset + perTask, size)}, done + offset);
    });
    device.upload(to + done, staging, size);
    used += roundUp(size, abi::kAlignment);
    done += size;
  }
}

} // namespace tenon
