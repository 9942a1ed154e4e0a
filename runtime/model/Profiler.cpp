#include "runtime/model/Profiler.h"

namespace tenon {

constexpr int64_t kStampsBytes = sizeof(abi::Stamps);

abi::Stamps *Profiler::prepare(int64_t launches) {
  if (launches > room) {
    stamps = device.allocate(launches * kStampsBytes);
    staging = device.allocateStaging(launches * kStampsBytes);
    room = launches;
  }
  return reinterpret_cast<abi::Stamps *>(stamps.get());
}

void Profiler::collect(const fb::ProgramT &program, Step step,
                       std::span<const PlacedLaunch> launches) {
  device.download(staging.get(), stamps.get(), std::ssize(launches) * kStampsBytes);
  device.finish();

  TimedStep &timed = steps.emplace_back(TimedStep{&program, {step.begin(), step.end()}});
  for (size_t i = 0; i < launches.size(); ++i) {
    const auto &lines = reinterpret_cast<const abi::Stamps *>(staging.get())[i].lines;
    auto start = static_cast<int64_t>(lines[0].start);
    auto end = static_cast<int64_t>(std::ranges::max(lines, {}, &abi::Stamps::Line::end).end);
    if (end == 0)
      fail("the artifact's kernels cannot be profiled. Compile it again with this release.");
    int64_t before = i == 0 ? start : timed.launches.back().end;
    end = std::max(end, before);
    timed.launches.push_back({launches[i], start, end, end - before});
  }
}

} // namespace tenon
