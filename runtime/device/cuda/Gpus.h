#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon {

struct Gpu {
  int ordinal;
  std::string name;
  /// Compute capability 9.0 is 90.
  int capability;

  /// The target that makes the most of it.
  std::string target() const {
    return "sm_" + std::to_string(capability) + (capability == 90 ? "a" : "");
  }

  /// A cubin runs on later minor versions too, unless its target ends in `a`.
  bool runs(std::string_view target) const {
    for (int older = capability / 10 * 10; older <= capability; ++older)
      if (target == "sm_" + std::to_string(older))
        return true;
    return target == "sm_" + std::to_string(capability) + "a";
  }
};

struct GpuSurvey {
  std::vector<Gpu> gpus;
  /// Why there are none.
  std::string absence;
};

GpuSurvey surveyGpus();

} // namespace tenon
