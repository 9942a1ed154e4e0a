// When each launch ran, in steps that are otherwise run as always.
#pragma once

#include "runtime/device/Device.h"
#include "runtime/model/Launches.h"

namespace tenon {

struct TimedLaunch : PlacedLaunch {
  /// In nanoseconds of the device's clock.
  int64_t start, end;
  /// From the end of the launch before it, so that a step's launches add up to the step.
  int64_t charged;
};

struct TimedStep {
  const fb::ProgramT *program;
  std::vector<StepPart> parts;
  std::vector<TimedLaunch> launches;
};

class Profiler {
public:
  /// The device must outlive it.
  explicit Profiler(Device &device) : device(device) {}

  /// Room on the device for the stamps of a step's launches.
  abi::Stamps *prepare(int64_t launches);
  /// Waits for that step, and adds it to `steps`.
  void collect(const fb::ProgramT &program, Step step, std::span<const PlacedLaunch> launches);

  std::vector<TimedStep> steps;

private:
  Device &device;
  Memory stamps, staging;
  int64_t room = 0;
};

} // namespace tenon
