#include "runtime/device/Machine.h"

#include "runtime/Sizes.h"
#include "runtime/device/cuda/Gpus.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace tenon {
namespace {

constexpr std::array<std::string_view, 4> kLevels = {"x86-64", "x86-64-v2", "x86-64-v3",
                                                     "x86-64-v4"};

int hostLevel() {
  if (__builtin_cpu_supports("x86-64-v4"))
    return 3;
  if (__builtin_cpu_supports("x86-64-v3"))
    return 2;
  return __builtin_cpu_supports("x86-64-v2") ? 1 : 0;
}

} // namespace

std::string defaultTarget() {
  std::vector<Gpu> gpus = surveyGpus().gpus;
  return gpus.empty() ? "cpu" : gpus.front().target();
}

std::string_view hostArchitecture() { return kLevels[hostLevel()]; }

bool hostRuns(std::string_view architecture) {
  return std::ranges::find(kLevels, architecture) - kLevels.begin() <= hostLevel();
}

int usableCores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : 1;
  // Threads that spin past the quota get the whole process throttled.
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && quota > 0 && period > 0)
    cores = std::min(cores, divideUp(quota, period));
  return static_cast<int>(cores);
}

int64_t availableMemory() {
  std::ifstream report("/proc/meminfo");
  std::string word;
  while (report >> word && word != "MemAvailable:") {
  }
  int64_t kibibytes = 0;
  if (!(report >> kibibytes))
    fail("cannot tell how much memory is available: /proc/meminfo does not say");
  int64_t limit = 0;
  if (std::ifstream("/sys/fs/cgroup/memory.max") >> limit)
    return std::min(limit, kibibytes * 1024);
  return kibibytes * 1024;
}

} // namespace tenon
