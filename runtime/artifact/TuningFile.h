// The file that `tenon tune` writes and `tenon compile --tuning` reads.
#pragma once

#include "runtime/artifact/Artifact_generated.h"

#include <filesystem>
#include <map>
#include <string>

namespace tenon {

/// For the key of a schedule, its choices by name.
using ScheduleChoices = std::map<std::string, std::map<std::string, int64_t>>;

ScheduleChoices choicesOf(const fb::ProgramT &program);

struct Tuning {
  /// As `tuningTarget` spells it.
  std::string target;
  /// For people.
  std::string device;
  ScheduleChoices schedules;
};

inline std::string tuningTarget(const std::string &name, const std::string &architecture) {
  return architecture.empty() ? name : name + ":" + architecture;
}

Tuning readTuning(const std::filesystem::path &path);
std::string formatTuning(const Tuning &tuning);

} // namespace tenon
