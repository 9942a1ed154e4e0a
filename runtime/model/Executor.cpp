#include "runtime/model/Executor.h"

#include "runtime/model/Ports.h"

#include <cstring>

namespace tenon {
namespace {

constexpr int64_t kReadStagingBytes = 4 * kMebibyte;

/// Whether each row takes the token that the step before sampled in the same row.
bool continuesInPlace(Step step) {
  int32_t row = 0;
  return std::ranges::all_of(step, [&](const StepPart &part) { return part.sampledRow == row++; });
}

} // namespace

Executor::Executor(const fb::ArtifactT &artifact, const fb::TargetT &target, const MemoryPlan &plan,
                   Device &device, const Weights &weights)
    : artifact(artifact), target(target), plan(plan), device(device), weights(weights),
      pageTable(device.allocate(plan.pageTable)), arena(device.allocate(plan.arena)),
      slab(device.allocate(plan.slab)), signals(device.allocate(plan.signals)),
      notes(device.allocate(plan.notes)), pageNumbers(plan.slots() * plan.pagesPerSequence),
      stepStaging(device.allocateStaging(plan.step / kStepsInFlight)),
      readStaging(device.allocateStaging(kReadStagingBytes)) {
  for (const auto &cache : artifact.caches) {
    std::vector<Memory> &planes = caches.emplace_back();
    for (int64_t bytes : cache->planes)
      planes.push_back(device.allocate(plan.cacheRows(*cache) * bytes));
  }
  if (isLanguageModel(artifact))
    sampledPort = sampledOutput(artifact);
  for (const auto &port : artifact.outputs)
    outputs.push_back(outputs.size() == sampledPort
                          ? nullptr
                          : device.allocate(plan.limits.outputRows * rowBytes(*port)));
  for (Stage &stage : stages)
    stage = {device.allocate(plan.step / kStepsInFlight),
             sampledPort ? device.allocate(plan.limits.outputRows * kTokenBytes) : nullptr,
             device.allocateStaging(plan.pageTable), device.makeEvent()};
  device.finish();
}

char *Executor::output(size_t port) const {
  return port == sampledPort ? newest->sampled.get() : outputs[port].get();
}

Event &Executor::enqueue(Step step, const fb::ProgramT &program) {
  int32_t rows = countRows(step);
  int64_t capacity = rowCapacity(program, rows);
  char *sampled = newest->sampled.get();
  newest = newest == &stages.back() ? stages.data() : newest + 1;
  newest->done->wait();
  uploadPages();
  uploadStep(step, capacity);

  Binding binding{&program, rows, newest};
  if (program.max_rows > 0 && continuesInPlace(step))
    binding.tokens = sampled;
  else if (sampled)
    copySampledTokens(step, newest->step.get() + StepLayout(artifact, capacity).inputs[0], sampled);
  run(step, binding);
  newest->done->record();
  return *newest->done;
}

void Executor::run(Step step, Binding binding) {
  if (auto known = replays.find(binding); known != replays.end() && !profiler)
    return known->second();

  // A recording serves sequences of any length.
  const fb::ProgramT &program = *binding.program;
  int32_t span = program.max_rows > 0 ? static_cast<int32_t>(plan.limits.context)
                                      : std::ranges::max_element(step, {}, &StepPart::end)->end();
  std::vector<PlacedLaunch> launches = placeLaunches(program, step, span, plan.slab);
  if (profiler)
    binding.stamps = profiler->prepare(std::ssize(launches));
  StepLayout layout(artifact, rowCapacity(program, binding.rows));
  auto call = [&](const PlacedLaunch &placed) {
    KernelCall bound = bind(placed, span, layout, binding);
    if (profiler)
      bound.stamps = binding.stamps + (&placed - launches.data());
    return bound;
  };

  if (program.max_rows == 0) {
    for (const PlacedLaunch &placed : launches)
      device.launch(call(placed));
  } else {
    if (!replays.contains(binding)) {
      std::vector<KernelCall> calls(launches.size());
      std::ranges::transform(launches, calls.begin(), call);
      replays[binding] = device.record(std::move(calls));
    }
    replays[binding]();
  }
  if (profiler)
    profiler->collect(program, step, launches);
}

void Executor::uploadStep(Step step, int64_t capacity) {
  StepLayout layout(artifact, capacity);
  char *staging = stepStaging.get();
  std::memset(staging, 0, layout.bytes);
  auto *rows = reinterpret_cast<abi::Row *>(staging + layout.rows);
  auto *sampling = reinterpret_cast<abi::Sampling *>(staging + layout.sampling);

  int64_t row = 0;
  int32_t output = 0;
  for (const StepPart &part : step) {
    for (size_t port = 0; port < part.inputs.size(); ++port) {
      int64_t bytes = rowBytes(*artifact.inputs[port]);
      std::memcpy(staging + layout.inputs[port] + row * bytes, part.inputs[port],
                  part.rows * bytes);
    }
    for (int32_t position = part.start; position < part.end(); ++position) {
      bool wanted = position >= part.firstOutput;
      rows[row++] = {.position = position,
                     .start = part.start,
                     .slot = part.slot,
                     .pages = static_cast<int32_t>(part.slot * plan.pagesPerSequence),
                     .end = part.end(),
                     .output = wanted ? output : -1};
      if (wanted)
        sampling[output++] = part.sampling;
    }
  }
  for (; row < capacity; ++row)
    rows[row].output = -1;

  device.uploadNow(newest->step.get(), staging, layout.bytes);
}

void Executor::copySampledTokens(Step step, char *tokens, const char *sampled) {
  while (!step.empty()) {
    int32_t from = step[0].sampledRow;
    // While no sequence drops out, one copy serves the whole batch.
    int32_t count = 1;
    while (from != -1 && count < std::ssize(step) && step[count].sampledRow == from + count)
      ++count;
    if (from != -1)
      device.copy(tokens, sampled + from * kTokenBytes, count * kTokenBytes);
    tokens += countRows(step.first(count)) * kTokenBytes;
    step = step.subspan(count);
  }
}

KernelCall Executor::bind(const PlacedLaunch &placed, int32_t span, const StepLayout &layout,
                          const Binding &binding) const {
  const auto &[launch, rowBegin, rowEnd, blocks] = placed;
  KernelCall call{launch->kernel, blocks, rowBegin, rowEnd, span, {}, launch->overlaps};
  call.buffers.reserve(launch->buffers.size());
  for (const fb::Buffer &buffer : launch->buffers)
    call.buffers.push_back(address(buffer, layout, binding));
  return call;
}

char *Executor::address(const fb::Buffer &buffer, const StepLayout &layout,
                        const Binding &binding) const {
  char *step = binding.stage->step.get();
  switch (buffer.space()) {
  case fb::Space::Weight:
    return weights.weight(buffer.index());
  case fb::Space::Constant:
    return weights.constant(buffer.index());
  case fb::Space::Cache:
    return plane(buffer.index(), buffer.plane());
  case fb::Space::Input:
    return binding.tokens ? binding.tokens : step + layout.inputs[buffer.index()];
  case fb::Space::Output:
    return output(buffer.index());
  case fb::Space::Rows:
    return step + layout.rows;
  case fb::Space::Sampling:
    return step + layout.sampling;
  case fb::Space::Pages:
    return pageTable.get();
  case fb::Space::Arena:
    return arena.get() + buffer.offset() +
           buffer.offset_per_row() * rowCapacity(*binding.program, binding.rows);
  case fb::Space::Slab:
    return slab.get();
  case fb::Space::Notes:
    return notes.get();
  case fb::Space::Signals:
    return signals.get() + buffer.plane() * abi::kSignalBytes;
  }
  fail("buffer space {} is unknown", static_cast<int>(buffer.space()));
}

void Executor::mapPages(int32_t slot, std::span<const int32_t> pages, size_t first) {
  if (first == pages.size())
    return;
  auto entries =
      std::span(pageNumbers).subspan(slot * plan.pagesPerSequence + first, pages.size() - first);
  std::ranges::copy(pages.subspan(first), entries.begin());
  changedPages.push_back(entries);
}

void Executor::uploadPages() {
  for (std::span<const int32_t> entries : changedPages) {
    size_t offset = (entries.data() - pageNumbers.data()) * sizeof(int32_t);
    char *staging = newest->pageStaging.get() + offset;
    std::memcpy(staging, entries.data(), entries.size_bytes());
    device.upload(pageTable.get() + offset, staging, static_cast<int64_t>(entries.size_bytes()));
  }
  changedPages.clear();
}

void Executor::read(const char *from, int64_t size, std::string &bytes) {
  for (int64_t done = 0; done < size; done += kReadStagingBytes) {
    int64_t piece = std::min(kReadStagingBytes, size - done);
    device.download(readStaging.get(), from + done, piece);
    device.finish();
    bytes.append(readStaging.get(), piece);
  }
}

} // namespace tenon
