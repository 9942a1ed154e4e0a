#include "tools/cli/Profile.h"

#include "runtime/model/Costs.h"
#include "tools/cli/Console.h"

#include <nlohmann/json.hpp>

using Json = nlohmann::ordered_json;

namespace tenon::cli {
namespace {

struct Totals {
  double launches = 0;
  double nanoseconds = 0;
  /// How long it ran beside the launches before it.
  double early = 0;
  /// The least time that its launches could take.
  double floor = 0;
  Work work;
};

double floorNanoseconds(const Work &work, Peaks peaks) {
  return std::max(peaks.gigabytes > 0 ? work.bytes / peaks.gigabytes : 0,
                  peaks.teraflops > 0 ? work.flops / peaks.teraflops / 1e3 : 0);
}

std::string percent(double share) { return share > 0 ? figure(100 * share, 1) + "%" : "-"; }

} // namespace

std::vector<TimedStep> profile(Model &model, const std::function<void()> &work) {
  Profiler profiler(*model.device);
  model.executor.setProfiler(&profiler);
  work();
  // A recording is slow the first time that it runs.
  if (std::ranges::all_of(profiler.steps,
                          [](const TimedStep &step) { return step.program->max_rows > 0; })) {
    profiler.steps.clear();
    work();
  }
  model.executor.setProfiler(nullptr);
  return std::move(profiler.steps);
}

Json summarize(const Model &model, std::span<const TimedStep> steps, int64_t repeats, Peaks peaks) {
  std::map<int, Totals> byKernel;
  for (const TimedStep &step : steps)
    for (const TimedLaunch &timed : step.launches) {
      Work work = workOf(model.target, timed, step.parts);
      Totals &totals = byKernel[timed.launch->kernel];
      totals.launches += 1;
      totals.nanoseconds += static_cast<double>(timed.charged);
      totals.early += static_cast<double>(timed.end - timed.charged - timed.start);
      totals.floor += floorNanoseconds(work, peaks);
      totals.work.storedBytes += work.storedBytes;
      totals.work.bytes += work.bytes;
      totals.work.flops += work.flops;
    }
  std::vector<std::pair<int, Totals>> kernels(byKernel.begin(), byKernel.end());
  std::ranges::sort(kernels, std::greater(),
                    [](const auto &entry) { return entry.second.nanoseconds; });
  auto once = [&](double total) { return total / static_cast<double>(repeats); };
  Json rows = Json::array();
  for (const auto &[index, totals] : kernels)
    rows.push_back({{"kernel", model.target.kernels[index]->name},
                    {"launches", once(totals.launches)},
                    {"ms", once(totals.nanoseconds) / 1e6},
                    {"early_ms", once(totals.early) / 1e6},
                    {"roofline_ms", once(totals.floor) / 1e6},
                    {"stored_bytes", std::llround(once(totals.work.storedBytes))},
                    {"bytes", std::llround(once(totals.work.bytes))},
                    {"flops", std::llround(once(totals.work.flops))}});
  return rows;
}

void printProfile(std::string_view title, const Json &kernels) {
  double total = 0;
  for (const Json &kernel : kernels)
    total += kernel["ms"].get<double>();
  printLine("\n{}: {:.3f} ms in kernels", title, total);
  Table table = {{"ms", "share", "launches", "us each", "us early", "MB each", "GFLOP each", "GB/s",
                  "TFLOP/s", "roofline", "kernel"}};
  for (const Json &kernel : kernels) {
    auto get = [&](const char *key) { return kernel[key].get<double>(); };
    double ms = get("ms");
    double launches = get("launches");
    table.push_back(
        {figure(ms, 3), percent(ms / total), figure(launches, 0), figure(1e3 * ms / launches, 1),
         figure(1e3 * get("early_ms") / launches, 1), figure(get("bytes") / launches / 1e6, 2),
         figure(get("flops") / launches / 1e9, 2), figure(get("bytes") / ms / 1e6, 0),
         figure(get("flops") / ms / 1e9, 1), percent(get("roofline_ms") / ms), kernel["kernel"]});
  }
  printTable(table, ">>>>>>>>>><");
}

void addToTrace(const Model &model, std::span<const TimedStep> steps, const std::string &title,
                Json &events) {
  size_t process = events.size() + 1;
  events.push_back(
      {{"ph", "M"}, {"name", "process_name"}, {"pid", process}, {"args", {{"name", title}}}});
  std::optional<int64_t> origin;
  // Launches that overlap need tracks of their own.
  std::vector<int64_t> trackEnds;
  for (const TimedStep &step : steps)
    for (const TimedLaunch &timed : step.launches) {
      origin = origin.value_or(timed.start);
      auto track = std::ranges::find_if(trackEnds, [&](int64_t end) { return end <= timed.start; });
      if (track == trackEnds.end())
        track = trackEnds.emplace(track);
      *track = timed.end;
      Work work = workOf(model.target, timed, step.parts);
      const fb::KernelT &kernel = *model.target.kernels[timed.launch->kernel];
      events.push_back({{"ph", "X"},
                        {"name", kernel.name},
                        {"pid", process},
                        {"tid", process + (track - trackEnds.begin())},
                        {"ts", static_cast<double>(timed.start - *origin) / 1e3},
                        {"dur", static_cast<double>(timed.end - timed.start) / 1e3},
                        {"args",
                         {{"charged_us", static_cast<double>(timed.charged) / 1e3},
                          {"rows", timed.rowEnd - timed.rowBegin},
                          {"blocks", timed.blocks},
                          {"bytes", std::llround(work.bytes)},
                          {"flops", std::llround(work.flops)},
                          {"ops", kernel.fused}}}});
    }
}

} // namespace tenon::cli
