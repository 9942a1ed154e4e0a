#include "runtime/artifact/TuningFile.h"

#include "runtime/Error.h"
#include "runtime/Files.h"

#include <nlohmann/json.hpp>

namespace tenon {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tuning, target, device, schedules)

ScheduleChoices choicesOf(const fb::ProgramT &program) {
  ScheduleChoices schedules;
  for (const auto &choice : program.choices)
    schedules[choice->schedule][choice->name] = choice->value;
  return schedules;
}

Tuning readTuning(const std::filesystem::path &path) {
  try {
    auto tuning = nlohmann::json::parse(readFile(path)).get<Tuning>();
    for (const auto &[key, choices] : tuning.schedules)
      if (key.empty() || choices.contains(""))
        fail("'{}' is not a file from `tenon tune`: a name in it is empty", path.string());
    return tuning;
  } catch (const nlohmann::json::exception &error) {
    fail("'{}' is not a file from `tenon tune`: {}", path.string(), error.what());
  }
}

std::string formatTuning(const Tuning &tuning) { return nlohmann::json(tuning).dump(2) + "\n"; }

} // namespace tenon
