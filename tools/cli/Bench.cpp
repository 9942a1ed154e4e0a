#include "runtime/Stopwatch.h"
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/model/Evaluate.h"
#include "runtime/model/Generate.h"
#include "runtime/model/Ports.h"
#include "tools/cli/Console.h"
#include "tools/cli/Inputs.h"

#include <nlohmann/json.hpp>

#include <random>

using Json = nlohmann::ordered_json;

namespace tenon::cli {
namespace {

constexpr int64_t kWarmUpSteps = 4;
constexpr int64_t kProfiledSteps = 8;

/// A batch of sequences that every measurement finds at the same depth.
class Workload {
public:
  Workload(Model &model, const BenchArguments &arguments, int64_t depth)
      : model(model), sampling(arguments.sampling), depth(static_cast<int32_t>(depth)),
        random(depth) {
    for (int64_t i = 0; i < arguments.batch; ++i)
      sequences.emplace_back(model).checkRoom(depth +
                                              std::max(arguments.prefill, arguments.decode + 1));
    feed(std::min(depth, 2 * std::max(model.plan.limits.chunk, model.plan.pageTokens)));
    for (Sequence &sequence : sequences)
      sequence.repeatPages(this->depth);
  }

  /// Both return seconds.
  double prefill(int64_t tokens) {
    rewind();
    return feed(tokens);
  }

  double decode(int64_t steps) {
    rewind();
    std::vector<int32_t> prompts = randomTokens(std::ssize(sequences));
    std::vector<Request> requests(sequences.size());
    for (size_t i = 0; i < sequences.size(); ++i)
      requests[i] = {&sequences[i], {&prompts[i], 1}, steps, sampling};
    // The prompt's one token takes a decode step too.
    Generation result = generate(model, requests, [](size_t, int32_t) { return true; });
    return result.prefillSeconds + result.decodeSeconds;
  }

private:
  std::vector<int32_t> randomTokens(int64_t count) {
    std::vector<int32_t> tokens(count);
    std::uniform_int_distribution<int32_t> anyToken(0, model.artifact.vocabulary - 1);
    std::ranges::generate(tokens, [&] { return anyToken(random); });
    return tokens;
  }

  double feed(int64_t count) {
    std::vector<int32_t> tokens = randomTokens(count * std::ssize(sequences));
    std::vector<Feed> feeds(sequences.size());
    for (size_t i = 0; i < sequences.size(); ++i) {
      feeds[i] = feedTokens(sequences[i], std::span(tokens).subspan(i * count, count), 1);
      feeds[i].sampling = sampling;
    }
    Stopwatch watch;
    evaluate(model, feeds, {});
    return watch.lap();
  }

  /// Rings keep rows of the run before, which are as realistic as any.
  void rewind() {
    for (Sequence &sequence : sequences)
      sequence.truncate(depth);
  }

  Model &model;
  abi::Sampling sampling;
  int32_t depth;
  std::mt19937 random;
  std::deque<Sequence> sequences;
};

double median(int repetitions, const std::function<double()> &measure) {
  std::vector<double> times(repetitions);
  std::ranges::generate(times, measure);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Kernels by falling time. Figures are for one of `steps` alike steps.
Json profileKernels(Model &model, int64_t steps, bool withBandwidth,
                    const std::function<void()> &work) {
  Profile profile;
  model.executor.setProfile(&profile);
  work();
  model.executor.setProfile(nullptr);

  std::vector<std::pair<int, KernelProfile>> kernels(profile.begin(), profile.end());
  std::ranges::sort(kernels, std::greater(),
                    [](const auto &entry) { return entry.second.seconds; });
  Json rows = Json::array();
  for (const auto &[index, kernel] : kernels) {
    Json row = {{"kernel", model.target.kernels[index]->name},
                {"launches", kernel.launches / steps},
                {"ms", 1e3 * kernel.seconds / static_cast<double>(steps)}};
    if (withBandwidth) {
      row["weight_bytes"] = kernel.weightBytes / steps;
      row["gb_per_s"] = static_cast<double>(kernel.weightBytes) / kernel.seconds / 1e9;
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

Json measure(Model &model, const BenchArguments &arguments, int64_t depth) {
  Workload workload(model, arguments, depth);
  Json result = {
      {"device", model.device->name()},
      {"depth", depth},
      {"batch", arguments.batch},
      {"prefill", arguments.prefill},
      {"decode", arguments.decode},
      {"prefill_tokens_per_s", nullptr},
      {"decode_ms", nullptr},
      {"bytes_per_step", decodeBytes(model.artifact, model.target, arguments.batch, depth + 1)},
      {"planned_bytes", model.plan.total()}};
  if (int64_t steps = arguments.decode; steps > 0) {
    workload.decode(std::min(steps, kWarmUpSteps));
    double seconds = median(arguments.repetitions, [&] { return workload.decode(steps); });
    result["decode_ms"] = 1e3 * seconds / static_cast<double>(steps);
    if (int64_t few = std::min(steps, kProfiledSteps); arguments.profile)
      result["decode_profile"] = profileKernels(model, few, true, [&] { workload.decode(few); });
  }
  if (int64_t tokens = arguments.prefill; tokens > 0) {
    workload.prefill(std::min(tokens, model.plan.limits.chunk));
    double seconds = median(arguments.repetitions, [&] { return workload.prefill(tokens); });
    result["prefill_tokens_per_s"] = static_cast<double>(tokens * arguments.batch) / seconds;
    if (arguments.profile)
      result["prefill_profile"] =
          profileKernels(model, 1, false, [&] { workload.prefill(tokens); });
  }
  return result;
}

std::string figure(double value, int decimals) { return fmt::format("{:.{}f}", value, decimals); }

void printProfile(std::string_view title, const Json &kernels) {
  double total = 0;
  for (const Json &kernel : kernels)
    total += kernel["ms"].get<double>();
  printLine("\n{}, kernels run one at a time: {:.3f} ms", title, total);
  Table table = {{"ms", "share", "launches", "us each", "GB/s", "kernel"}};
  for (const Json &kernel : kernels) {
    double ms = kernel["ms"];
    table.push_back(
        {figure(ms, 3), figure(100 * ms / total, 1) + "%", kernel["launches"].dump(),
         figure(1e3 * ms / kernel["launches"].get<double>(), 1),
         kernel.value("weight_bytes", int64_t{0}) > 0 ? figure(kernel["gb_per_s"], 0) : "-",
         kernel["kernel"]});
  }
  printTable(table, ">>>>><");
}

void printResults(const Json &results) {
  printLine("{}", results[0]["device"].get<std::string>());
  Table table = {{"depth", "batch", "prefill tokens/s", "decode ms", "bytes a step", "GB/s"}};
  for (const Json &result : results) {
    const Json &rate = result["prefill_tokens_per_s"];
    const Json &ms = result["decode_ms"];
    const Json &bytes = result["bytes_per_step"];
    table.push_back({result["depth"].dump(), result["batch"].dump(),
                     rate.is_null() ? "-" : figure(rate, 0), ms.is_null() ? "-" : figure(ms, 3),
                     formatBytes(bytes),
                     ms.is_null() ? "-" : figure(bytes.get<double>() / ms.get<double>() / 1e6, 1)});
  }
  printTable(table, ">>>>>>");
  for (const Json &result : results) {
    std::string at = " at depth " + result["depth"].dump();
    if (result.contains("decode_profile"))
      printProfile("A decode step" + at, result["decode_profile"]);
    if (result.contains("prefill_profile"))
      printProfile("Prefill" + at, result["prefill_profile"]);
  }
}

} // namespace

void bench(const BenchArguments &arguments) {
  auto artifact = readArtifact(arguments.load.artifact);
  requireTokenInput(*artifact);
  ModelOptions options = arguments.load.options;
  options.limits.sequences = arguments.batch;
  if (options.limits.context == 0)
    options.limits.context =
        std::ranges::max(arguments.depths) + std::max(arguments.prefill, arguments.decode + 1);
  std::unique_ptr<Model> model = loadModel(*artifact, options);

  Json results = Json::array();
  for (int64_t depth : arguments.depths)
    results.push_back(measure(*model, arguments, depth));
  if (arguments.json)
    printJson(results);
  else
    printResults(results);
}

} // namespace tenon::cli
