#include "runtime/artifact/ArtifactFile.h"
#include "runtime/model/Costs.h"
#include "tools/cli/Console.h"
#include "tools/cli/Profile.h"
#include "tools/cli/Workload.h"

#include <nlohmann/json.hpp>

using Json = nlohmann::ordered_json;

namespace tenon::cli {
namespace {

constexpr int64_t kWarmUpSteps = 4;
constexpr int64_t kProfiledSteps = 8;
/// As measured on an H100 80GB: one long stream, and cuBLAS in bfloat16.
constexpr Peaks kGpuPeaks = {.gigabytes = 3120, .teraflops = 796};

std::string titleOf(std::string_view part, const Json &result) {
  return std::format("{} at depth {}, batch {}",
                     part == "decode" ? "A decode step" : "Prefill of " + result["prefill"].dump(),
                     result["depth"].dump(), result["batch"].dump());
}

class Benchmark {
public:
  Benchmark(Model &model, const BenchArguments &arguments)
      : model(model), arguments(arguments), peaks(arguments.peaks) {
    if (!model.device->isHost() && peaks.gigabytes == 0)
      peaks.gigabytes = kGpuPeaks.gigabytes;
    if (!model.device->isHost() && peaks.teraflops == 0)
      peaks.teraflops = kGpuPeaks.teraflops;
  }

  void measure(int64_t depth, int64_t batch) {
    Workload workload(model, arguments, batch, depth);
    int64_t steps = arguments.decode;
    for (int64_t tokens : arguments.prefills) {
      Json result = {{"device", model.device->name()},
                     {"depth", depth},
                     {"batch", batch},
                     {"prefill", tokens},
                     {"decode", steps},
                     {"prefill_tokens_per_s", nullptr},
                     {"decode_ms", nullptr},
                     {"bytes_per_step", decodeBytes(model.target, batch, depth + 1)},
                     {"peak_gb_per_s", peaks.gigabytes},
                     {"peak_tflop_per_s", peaks.teraflops},
                     {"planned_bytes", model.plan.total()}};
      // Decode does not depend on the prefill, so it is timed once.
      if (steps > 0)
        decode(workload, std::exchange(steps, 0), result);
      if (tokens > 0)
        prefill(workload, tokens, batch, result);
      if (!model.device->isHost())
        result["used_bytes"] = model.peakBytes();
      results.push_back(std::move(result));
    }
  }

  Json results = Json::array();
  Json events = Json::array();

private:
  void decode(Workload &workload, int64_t steps, Json &result) {
    workload.decode(std::min(steps, kWarmUpSteps));
    double seconds = time([&] { return workload.decode(steps); });
    result["decode_ms"] = 1e3 * seconds / static_cast<double>(steps);
    int64_t few = std::min(steps, kProfiledSteps);
    addProfile("decode", few, [&] { workload.decode(few); }, result);
  }

  void prefill(Workload &workload, int64_t tokens, int64_t batch, Json &result) {
    workload.prefill(std::min(tokens, model.plan.limits.chunk));
    double seconds = time([&] { return workload.prefill(tokens); });
    result["prefill_tokens_per_s"] = static_cast<double>(tokens * batch) / seconds;
    addProfile("prefill", 1, [&] { workload.prefill(tokens); }, result);
  }

  double time(const std::function<double()> &work) const {
    std::vector<double> seconds(arguments.repetitions);
    std::ranges::generate(seconds, work);
    return median(std::move(seconds));
  }

  void addProfile(const std::string &part, int64_t repeats, const std::function<void()> &work,
                  Json &result) {
    if (!arguments.profile && arguments.trace.empty())
      return;
    std::vector<TimedStep> steps = profile(model, work);
    if (arguments.profile)
      result[part + "_profile"] = summarize(model, steps, repeats, peaks);
    if (!arguments.trace.empty())
      addToTrace(model, steps, titleOf(part, result), events);
  }

  Model &model;
  const BenchArguments &arguments;
  Peaks peaks;
};

void printResults(const Json &results) {
  printLine("{}", results[0]["device"].get<std::string>());
  Table table = {
      {"depth", "batch", "prefill", "prefill tokens/s", "decode ms", "bytes a step", "GB/s"}};
  for (const Json &result : results) {
    const Json &rate = result["prefill_tokens_per_s"];
    const Json &ms = result["decode_ms"];
    const Json &bytes = result["bytes_per_step"];
    table.push_back({result["depth"].dump(), result["batch"].dump(), result["prefill"].dump(),
                     rate.is_null() ? "-" : figure(rate, 0), ms.is_null() ? "-" : figure(ms, 3),
                     formatBytes(bytes),
                     ms.is_null() ? "-" : figure(bytes.get<double>() / ms.get<double>() / 1e6, 1)});
  }
  printTable(table, ">>>>>>>");
  for (const Json &result : results)
    for (std::string part : {"decode", "prefill"})
      if (result.contains(part + "_profile"))
        printProfile(titleOf(part, result), result[part + "_profile"]);
}

} // namespace

void bench(const BenchArguments &arguments) {
  auto artifact = readArtifact(arguments.load.artifact);
  std::unique_ptr<Model> model = loadForWorkloads(*artifact, arguments);
  Benchmark benchmark(*model, arguments);
  for (int64_t depth : arguments.depths)
    for (int64_t batch : arguments.batches)
      benchmark.measure(depth, batch);

  if (!arguments.trace.empty())
    writeFileAtomically(arguments.trace, Json{{"traceEvents", benchmark.events}}.dump());
  if (arguments.json)
    printJson(benchmark.results);
  else
    printResults(benchmark.results);
}

} // namespace tenon::cli
