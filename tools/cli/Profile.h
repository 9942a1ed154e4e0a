// The profile and the trace of `tenon bench`.
#pragma once

#include "tools/cli/Commands.h"

#include <nlohmann/json_fwd.hpp>

namespace tenon::cli {

/// The steps that `work` runs. It may be called twice, the first time to warm up.
std::vector<TimedStep> profile(Model &model, const std::function<void()> &work);

/// Kernels by falling time. The steps do one thing `repeats` times, and figures are for once.
nlohmann::ordered_json summarize(const Model &model, std::span<const TimedStep> steps,
                                 int64_t repeats, Peaks peaks);

void printProfile(std::string_view title, const nlohmann::ordered_json &kernels);

/// Adds the steps to a list of events in Chrome's trace format, as one process called `title`.
void addToTrace(const Model &model, std::span<const TimedStep> steps, const std::string &title,
                nlohmann::ordered_json &events);

} // namespace tenon::cli
