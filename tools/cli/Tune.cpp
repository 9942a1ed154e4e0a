// Times each candidate of a program as a whole step, and takes each schedule from the candidate in
// which its launches were fastest.
#include "runtime/Files.h"
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/artifact/TuningFile.h"
#include "tools/cli/Console.h"
#include "tools/cli/Workload.h"

#include <nlohmann/json.hpp>

#include <set>

using Json = nlohmann::ordered_json;

namespace tenon::cli {
namespace {

/// A smaller gain may be noise.
constexpr double kLeastGain = 0.015;

/// The keys of some schedules.
using Keys = std::set<std::string>;
/// Nanoseconds by kernel.
using Times = std::map<const fb::KernelT *, double>;

bool runsAny(const fb::KernelT &kernel, const Keys &keys) {
  return std::ranges::any_of(kernel.schedules, [&](const auto &key) { return keys.contains(key); });
}

double totalOf(const Times &times) {
  double total = 0;
  for (const auto &[kernel, nanoseconds] : times)
    total += nanoseconds;
  return total;
}

double timeOf(const Keys &keys, const Times &times) {
  double total = 0;
  for (const auto &[kernel, nanoseconds] : times)
    total += runsAny(*kernel, keys) ? nanoseconds : 0;
  return total;
}

/// Schedules that share a kernel in either candidate can be timed only together.
Keys withCompanions(Keys keys, const Times &first, const Times &second) {
  for (size_t before = 0; std::exchange(before, keys.size()) != keys.size();)
    for (const Times *times : {&first, &second})
      for (const auto &[kernel, nanoseconds] : *times)
        if (runsAny(*kernel, keys))
          keys.insert(kernel->schedules.begin(), kernel->schedules.end());
  return keys;
}

class Tuner {
public:
  Tuner(Model &model, int repetitions)
      : tuning{tuningTarget(model.target.name, model.target.architecture), model.device->name()},
        model(model), repetitions(repetitions), profiler(*model.device) {
    for (const auto &program : model.target.programs)
      if (program->candidate == 0)
        tuning.schedules.merge(choicesOf(*program));
  }

  /// `work` runs steps of about this many rows, and does one thing `repeats` times.
  void tune(const std::string &title, int64_t rows, int64_t repeats,
            const std::function<void()> &work);

  Tuning tuning;
  Json report = Json::array();

private:
  struct Candidate {
    const fb::ProgramT *program;
    Times times;
  };
  struct Gain {
    double nanoseconds;
    Keys keys;
    const Candidate *candidate;
  };

  std::vector<Candidate> measure(int64_t rows, const std::function<void()> &work);
  static std::vector<Gain> findGains(std::span<const Candidate> candidates);
  void adopt(const Gain &gain);

  Model &model;
  int repetitions;
  Profiler profiler;
  /// An earlier workload has the last word on these.
  Keys settled;
};

std::vector<Tuner::Candidate> Tuner::measure(int64_t rows, const std::function<void()> &work) {
  std::vector<Candidate> candidates;
  for (int number = 0; pickProgram(model.target, rows, number).candidate == number; ++number)
    candidates.push_back({&pickProgram(model.target, rows, number)});

  // Candidates take turns, so that a drifting clock favors none. The first round is a warm-up.
  std::vector<std::map<const fb::KernelT *, std::vector<double>>> samples(candidates.size());
  model.executor.setProfiler(&profiler);
  for (int round = -1; round < repetitions; ++round)
    for (const Candidate &candidate : candidates) {
      model.executor.setCandidate(candidate.program->candidate);
      work();
      for (const TimedStep &step : std::exchange(profiler.steps, {}))
        for (const TimedLaunch &timed : step.launches) {
          if (round < 0 || step.program != candidate.program)
            continue;
          const fb::KernelT *kernel = model.target.kernels[timed.launch->kernel].get();
          std::vector<double> &rounds = samples[step.program->candidate][kernel];
          rounds.resize(repetitions);
          rounds[round] += static_cast<double>(timed.charged);
        }
    }
  model.executor.setProfiler(nullptr);
  model.executor.setCandidate(0);
  for (size_t i = 0; i < candidates.size(); ++i)
    for (const auto &[kernel, rounds] : samples[i])
      candidates[i].times[kernel] = median(rounds);
  return candidates;
}

/// The largest first.
std::vector<Tuner::Gain> Tuner::findGains(std::span<const Candidate> candidates) {
  const Candidate &first = candidates.front();
  std::vector<Gain> gains;
  for (const Candidate &other : candidates.subspan(1)) {
    auto before = choicesOf(*first.program);
    auto after = choicesOf(*other.program);
    for (const auto &[kernel, nanoseconds] : first.times) {
      Keys keys = withCompanions({kernel->schedules.begin(), kernel->schedules.end()}, first.times,
                                 other.times);
      double gain = timeOf(keys, first.times) - timeOf(keys, other.times);
      if (gain > kLeastGain * timeOf(keys, first.times) &&
          std::ranges::any_of(keys, [&](const auto &key) { return before[key] != after[key]; }))
        gains.push_back({gain, std::move(keys), &other});
    }
  }
  std::ranges::sort(gains, std::greater(), &Gain::nanoseconds);
  return gains;
}

void Tuner::adopt(const Gain &gain) {
  auto choices = choicesOf(*gain.candidate->program);
  for (const std::string &key : gain.keys) {
    settled.insert(key);
    tuning.schedules.erase(key);
    tuning.schedules.insert(choices.extract(key));
  }
}

void Tuner::tune(const std::string &title, int64_t rows, int64_t repeats,
                 const std::function<void()> &work) {
  std::vector<Candidate> candidates = measure(rows, work);
  auto ms = [&](double nanoseconds) { return nanoseconds / 1e6 / static_cast<double>(repeats); };
  double before = totalOf(candidates.front().times);
  auto defaults = std::ranges::find_if(
      candidates, [](const Candidate &candidate) { return candidate.program->choices.empty(); });

  double after = before;
  Json changes = Json::array();
  for (const Gain &gain : findGains(candidates)) {
    if (std::ranges::any_of(gain.keys, [&](const auto &key) { return settled.contains(key); }))
      continue;
    adopt(gain);
    after -= gain.nanoseconds;
    Json choices = Json::array();
    for (const auto &choice : gain.candidate->program->choices)
      if (gain.keys.contains(choice->schedule))
        choices.push_back(std::format("{}={}", choice->name, choice->value));
    auto named = std::ranges::find_if(candidates.front().times, [&](const auto &entry) {
      return runsAny(*entry.first, gain.keys);
    });
    changes.push_back({{"kernel", named->first->name},
                       {"choices", std::move(choices)},
                       {"gain_ms", ms(gain.nanoseconds)}});
  }
  for (const auto &[kernel, nanoseconds] : candidates.front().times)
    settled.insert(kernel->schedules.begin(), kernel->schedules.end());
  report.push_back(
      {{"workload", title},
       {"candidates", candidates.size()},
       {"default_ms", ms(defaults == candidates.end() ? before : totalOf(defaults->times))},
       {"compiled_ms", ms(before)},
       {"tuned_ms", ms(after)},
       {"changes", std::move(changes)}});
}

void printReport(const Json &report) {
  for (const Json &workload : report) {
    double defaults = workload["default_ms"];
    double tuned = workload["tuned_ms"];
    printLine("{}: {:.3f} ms as compiled, and {:.3f} with the best of {} candidates. The defaults "
              "take {:.3f}, which is {:.1f}% more.",
              workload["workload"].get<std::string>(), workload["compiled_ms"].get<double>(), tuned,
              workload["candidates"].dump(), defaults, 100 * (defaults / tuned - 1));
    for (const Json &change : workload["changes"])
      printLine("  {:.3f} ms less: {} with [{}]", change["gain_ms"].get<double>(),
                change["kernel"].get<std::string>(),
                joined(change["choices"].get<std::vector<std::string>>()));
  }
}

} // namespace

void tune(const TuneArguments &arguments) {
  auto artifact = readArtifact(arguments.load.artifact);
  if (std::ranges::none_of(artifact->targets, [](const auto &target) {
        return std::ranges::any_of(target->programs, &fb::ProgramT::candidate);
      }))
    fail("'{}' has no candidate schedules. Compile it with --candidates; if it was, none of its "
         "schedules has a choice to make.",
         arguments.load.artifact);
  if (arguments.decode == 0 && std::ranges::max(arguments.prefills) == 0)
    fail("there is nothing to time: both --prefill and --decode are 0");
  OutputFile file(arguments.output);
  std::unique_ptr<Model> model = loadForWorkloads(*artifact, arguments);
  Tuner tuner(*model, arguments.repetitions);
  for (int64_t depth : arguments.depths)
    for (int64_t batch : arguments.batches) {
      Workload workload(*model, arguments, batch, depth);
      std::string at = std::format(" at depth {}, batch {}", depth, batch);
      if (int64_t steps = arguments.decode; steps > 0)
        tuner.tune("A decode step" + at, batch, steps, [&] { workload.decode(steps); });
      for (int64_t tokens : arguments.prefills)
        if (tokens > 0)
          tuner.tune(std::format("Prefill of {}{}", tokens, at),
                     std::min(tokens * batch, model->plan.limits.chunk), 1,
                     [&] { workload.prefill(tokens); });
    }
  file.write(formatTuning(tuner.tuning));
  file.commit();
  if (arguments.json)
    printJson(tuner.report);
  else
    printReport(tuner.report);
}

} // namespace tenon::cli
