#pragma once

#include "runtime/model/Profiler.h"
#include "runtime/model/Weights.h"

#include <array>
#include <map>

namespace tenon {

constexpr int64_t kTokenBytes = sizeof(int32_t);

/// Owns the memory that steps read and write, and queues them on the device.
class Executor {
public:
  Executor(const fb::ArtifactT &artifact, const fb::TargetT &target, const MemoryPlan &plan,
           Device &device, const Weights &weights);

  /// Returns without waiting for the step, and with no further need of its inputs. The event marks
  /// its end. It, and the tokens that the step samples, last for `kStepsInFlight` steps.
  Event &enqueue(Step step) {
    return enqueue(step, pickProgram(target, countRows(step), candidate));
  }
  Event &enqueue(Step step, const fb::ProgramT &program);

  /// Enters a slot's pages in the page table, from its page `first` on, for the steps to come.
  void mapPages(int32_t slot, std::span<const int32_t> pages, size_t first);

  /// Waits for the queue, and appends device memory to `bytes`.
  void read(const char *from, int64_t size, std::string &bytes);

  /// Of the newest step.
  char *output(size_t port) const;
  char *plane(size_t cache, size_t plane) const { return caches[cache][plane].get(); }

  /// While this is not null, it runs the steps.
  void setProfiler(Profiler *with) { profiler = with; }
  /// Which of each program's candidates to run.
  void setCandidate(int number) { candidate = number; }

private:
  /// Steps take turns with these, so that nothing need be copied between two of them.
  struct Stage {
    Memory step;
    /// For a language model.
    Memory sampled;
    /// Holds the page table's changes until the queue reaches them.
    Memory pageStaging;
    std::unique_ptr<Event> done;
  };

  /// All that the calls of a program with a row limit depend on.
  struct Binding {
    const fb::ProgramT *program;
    int32_t rows;
    const Stage *stage;
    /// What the step before sampled, if it is this one's input as it lies.
    char *tokens;
    abi::Stamps *stamps;

    auto operator<=>(const Binding &) const = default;
  };

  void uploadPages();
  void uploadStep(Step step, int64_t capacity);
  void copySampledTokens(Step step, char *tokens, const char *sampled);
  void run(Step step, Binding binding);
  KernelCall bind(const PlacedLaunch &placed, int32_t span, const StepLayout &layout,
                  const Binding &binding) const;
  char *address(const fb::Buffer &buffer, const StepLayout &layout, const Binding &binding) const;

  const fb::ArtifactT &artifact;
  const fb::TargetT &target;
  const MemoryPlan &plan;
  Device &device;
  const Weights &weights;

  std::vector<std::vector<Memory>> caches;
  std::vector<Memory> outputs;
  std::optional<size_t> sampledPort;
  Memory pageTable, arena, slab, signals, notes;

  /// The page table as the next step must see it, and its stretches that the device lacks.
  std::vector<int32_t> pageNumbers;
  std::vector<std::span<const int32_t>> changedPages;

  Memory stepStaging, readStaging;
  std::array<Stage, kStepsInFlight> stages;
  Stage *newest = stages.data();

  std::map<Binding, std::function<void()>> replays;
  Profiler *profiler = nullptr;
  int candidate = 0;
};

} // namespace tenon
