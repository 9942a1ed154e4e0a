#include "runtime/model/MemoryPlan.h"

#include "runtime/artifact/Tensors.h"

namespace tenon {
namespace {

/// For a model that declares no context of its own.
constexpr int64_t kUndeclaredContext = 32768;
/// A default context is never shortened below this.
constexpr int64_t kShortestDefaultContext = 256;
constexpr int64_t kCapacityMultiple = 256;

void checkLimit(std::string_view name, int64_t value, int64_t most) {
  if (value < 1 || value > most)
    fail("the {} must be between 1 and {}, but is {}", name, most, value);
}

bool uses(const fb::TargetT &target, fb::Space space) {
  for (const auto &program : target.programs)
    for (const auto &launch : program->launches)
      if (std::ranges::count(launch->buffers, space, &fb::Buffer::space) > 0)
        return true;
  return false;
}

Limits withDefaults(const fb::ArtifactT &artifact, const fb::TargetT &target, Limits limits) {
  bool cpu = isCpuTarget(target);
  if (limits.context == 0)
    limits.context = artifact.max_context > 0
                         ? std::min<int64_t>(artifact.max_context, kLongestContext)
                         : kUndeclaredContext;
  if (limits.chunk == 0)
    limits.chunk = cpu ? 512 : 8192;
  if (limits.slabBytes == 0)
    limits.slabBytes = (cpu ? 16 : 256) * kMebibyte;
  checkLimit("context", limits.context, kLongestContext);
  checkLimit("number of sequences", limits.sequences, kMostSequences);
  if (limits.snapshots != 0)
    checkLimit("number of snapshots", limits.snapshots, kMostSequences);
  checkLimit("chunk", limits.chunk, kLargestChunk);

  int64_t mostRows = 0;
  for (const auto &program : target.programs)
    mostRows = std::max(mostRows, program->max_rows > 0 ? program->max_rows : kLargestChunk);
  limits.chunk = std::min({limits.chunk, limits.context * limits.sequences, mostRows});
  // A decode step has one wanted row for each sequence.
  limits.outputRows =
      std::max(std::min(limits.outputRows, std::max<int64_t>(limits.chunk, kMostDrafts + 1)),
               limits.sequences);
  return limits;
}

} // namespace

StepLayout::StepLayout(const fb::ArtifactT &artifact, int64_t capacity)
    : sampling(paddedBytes(capacity * int64_t{sizeof(abi::Row)})),
      bytes(sampling + paddedBytes(capacity * int64_t{sizeof(abi::Sampling)})) {
  for (const auto &port : artifact.inputs) {
    inputs.push_back(bytes);
    bytes += paddedBytes(checkedProduct(capacity, rowBytes(*port)));
  }
}

int64_t rowCapacity(const fb::ProgramT &program, int64_t rows) {
  return program.max_rows > 0 ? program.max_rows : roundUp(rows, kCapacityMultiple);
}

int64_t slabRowBytes(const fb::Slab &slab, int64_t span) {
  return slab.entry_bytes() * abi::scoreStride(span, slab.ratio(), slab.max_entries());
}

MemoryPlan::MemoryPlan(const fb::ArtifactT &artifact, const fb::TargetT &target,
                       const Limits &asked)
    : limits(withDefaults(artifact, target, asked)),
      pageTokens(artifact.page_tokens > 0 ? artifact.page_tokens : limits.context),
      pagesPerSequence(divideUp(limits.context, pageTokens)),
      pageTable(pagesPerSequence * slots() * int64_t{sizeof(int32_t)}) {
  if (limits.pages == 0)
    limits.pages = limits.sequences * pagesPerSequence;
  for (const auto &weight : target.weights) {
    weights += paddedBytes(weightBytes(*weight));
    int64_t sources = 0;
    for (const auto &source : weight->sources)
      sources += paddedBytes(sourceBytes(*source));
    if (isStaged(*weight))
      loading = std::max(loading, sources);
  }
  for (const auto &constant : target.constants)
    weights += paddedBytes(std::ssize(constant->data));
  for (const auto &cache : artifact.caches)
    caches += cacheBytes(*cache);
  for (const auto &port : artifact.outputs)
    outputs += paddedBytes(checkedProduct(limits.outputRows, rowBytes(*port)));

  signals = uses(target, fb::Space::Signals) ? abi::kSignalPlanes * abi::kSignalBytes : 0;
  notes = uses(target, fb::Space::Notes) ? limits.outputRows * abi::kNoteBytes : 0;

  int64_t stepRows = std::max(limits.chunk, limits.sequences);
  for (const auto &program : target.programs) {
    int64_t capacity = rowCapacity(*program, stepRows);
    arena = std::max(arena,
                     program->arena_bytes + checkedProduct(program->arena_bytes_per_row, capacity));
    step = std::max(step, kStepsInFlight * StepLayout(artifact, capacity).bytes);
    for (const fb::Slab &scores : program->slabs) {
      int64_t row = slabRowBytes(scores, limits.context);
      int64_t everyRow = checkedProduct(row, std::min(capacity, stepRows));
      slab = std::max(slab, std::clamp(limits.slabBytes, row, everyRow));
    }
  }
}

int64_t MemoryPlan::cacheRows(const fb::CacheT &cache) const {
  return cache.capacity > 0 ? slots() * cache.capacity : limits.pages * (pageTokens / cache.ratio);
}

int64_t MemoryPlan::cacheBytes(const fb::CacheT &cache) const {
  int64_t bytes = 0;
  for (int64_t plane : cache.planes)
    bytes += checkedProduct(cacheRows(cache), plane);
  return bytes;
}

int64_t MemoryPlan::total() const {
  return weights +
         std::max(loading, caches + pageTable + arena + slab + signals + notes + step + outputs);
}

MemoryPlan fitMemory(const fb::ArtifactT &artifact, const fb::TargetT &target, const Limits &asked,
                     int64_t available, std::string_view deviceName, bool isHost) {
  MemoryPlan plan(artifact, target, asked);
  Limits shorter = asked;
  int64_t ringBytes = 1;
  for (const auto &cache : artifact.caches)
    if (cache->capacity > 0)
      ringBytes += plan.cacheBytes(*cache) / plan.slots();
  shorter.snapshots =
      std::clamp<int64_t>((available - plan.weights) / 8 / ringBytes, 0, asked.snapshots);
  plan = MemoryPlan(artifact, target, shorter);
  // The host has other uses for its memory.
  auto isTooLarge = [&] {
    return plan.total() > available || (isHost && plan.caches > available / 4);
  };
  while (asked.overbooks && isTooLarge() && plan.limits.pages > plan.pagesPerSequence) {
    shorter.pages = std::max(plan.limits.pages * 15 / 16, plan.pagesPerSequence);
    plan = MemoryPlan(artifact, target, shorter);
  }
  while (asked.context == 0 && plan.total() > available &&
         plan.limits.context > kShortestDefaultContext) {
    shorter.context =
        std::max(kShortestDefaultContext,
                 plan.limits.context * 15 / 16 / kShortestDefaultContext * kShortestDefaultContext);
    if (asked.overbooks)
      shorter.pages = divideUp(shorter.context, plan.pageTokens);
    plan = MemoryPlan(artifact, target, shorter);
  }
  if (plan.total() > available)
    fail("not enough memory on {}: {} bytes ({}) are needed and {} bytes ({}) are available. "
         "Weights take {}, and caches for {} x {} tokens take {}.{}",
         deviceName, plan.total(), formatBytes(plan.total()), available, formatBytes(available),
         formatBytes(plan.weights), plan.limits.sequences, plan.limits.context,
         formatBytes(plan.caches),
         plan.weights + plan.loading < available ? " Lower --context or --chunk." : "");
  if (plan.pagesPerSequence * plan.slots() > INT32_MAX)
    fail("{} sequences of {} tokens need more pages than a page table can number",
         plan.limits.sequences, plan.limits.context);
  return plan;
}

} // namespace tenon
