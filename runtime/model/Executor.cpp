#include "runtime/model/Executor.h"

#include "runtime/model/Ports.h"

#include <cstring>

namespace tenon {
namespace {

constexpr int64_t kReadStagingBytes = 4 * kMebibyte;

} // namespace

Executor::Executor(const fb::ArtifactT &artifact, const fb::TargetT &target, const MemoryPlan &plan,
                   Device &device, const Weights &weights)
    : artifact(artifact), target(target), plan(plan), device(device), weights(weights),
      pageTable(device.allocate(plan.pageTable)), arena(device.allocate(plan.arena)),
      slab(device.allocate(plan.slab)), stepBuffer(device.allocate(plan.step)),
      pageStaging(device.allocateStaging(plan.pageTable)),
      readStaging(device.allocateStaging(kReadStagingBytes)) {
  for (const auto &cache : artifact.caches) {
    std::vector<Memory> &planes = caches.emplace_back();
    for (int64_t bytes : cache->planes)
      planes.push_back(device.allocate(plan.cacheRows(*cache) * bytes));
  }
  for (const auto &port : artifact.outputs)
    outputs.push_back(device.allocate(plan.limits.outputRows * rowBytes(*port)));
  for (Stage &stage : stages)
    stage = {device.allocateStaging(plan.step), device.makeEvent(false)};
  device.finish();
}

void Executor::enqueue(Step step) {
  int32_t rows = countRows(step);
  const fb::ProgramT &program = pickProgram(target, rows);
  int64_t capacity = rowCapacity(program, rows);
  uploadStep(step, capacity);

  std::function<void()> *replay = program.max_rows > 0 ? &replays[rows] : nullptr;
  if (replay && *replay && !profile)
    return (*replay)();

  // A recording serves sequences of any length.
  int32_t span = replay ? static_cast<int32_t>(plan.limits.context)
                        : std::ranges::max_element(step, {}, &StepPart::end)->end();
  std::vector<PlacedLaunch> launches = placeLaunches(program, step, span, plan.slab);
  std::vector<KernelCall> calls = bind(launches, span, capacity);
  if (replay && !*replay)
    *replay = device.record(calls);
  if (profile)
    launchTimed(launches, calls, replay ? *replay : nullptr);
  else if (replay)
    (*replay)();
  else
    for (const KernelCall &call : calls)
      device.launch(call);
}

void Executor::uploadStep(Step step, int64_t capacity) {
  Stage &stage = stages[nextStage++ % stages.size()];
  stage.emptied->wait();
  StepLayout layout(artifact, capacity);
  char *staging = stage.memory.get();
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

  device.upload(stepBuffer.get(), staging, layout.bytes);
  stage.emptied->record();
  if (!layout.inputs.empty())
    copySampledTokens(step, stepBuffer.get() + layout.inputs[0]);
}

void Executor::copySampledTokens(Step step, char *tokens) {
  constexpr int64_t kTokenBytes = sizeof(int32_t);
  while (!step.empty()) {
    int32_t from = step[0].sampledRow;
    // While no sequence drops out, one copy serves the whole batch.
    int32_t count = 1;
    while (from != -1 && count < std::ssize(step) && step[count].sampledRow == from + count)
      ++count;
    if (from != -1)
      device.copy(tokens, output(sampledOutput(artifact)) + from * kTokenBytes,
                  count * kTokenBytes);
    tokens += countRows(step.first(count)) * kTokenBytes;
    step = step.subspan(count);
  }
}

std::vector<KernelCall> Executor::bind(std::span<const PlacedLaunch> launches, int32_t span,
                                       int64_t capacity) const {
  StepLayout layout(artifact, capacity);
  std::vector<KernelCall> calls;
  for (const auto &[launch, rowBegin, rowEnd, blocks] : launches) {
    calls.push_back({launch->kernel, blocks, rowBegin, rowEnd, span, {}, launch->overlaps});
    for (const fb::Buffer &buffer : launch->buffers)
      calls.back().buffers.push_back(address(buffer, layout, capacity));
  }
  return calls;
}

char *Executor::address(const fb::Buffer &buffer, const StepLayout &layout,
                        int64_t capacity) const {
  switch (buffer.space()) {
  case fb::Space::Weight:
    return weights.weight(buffer.index());
  case fb::Space::Constant:
    return weights.constant(buffer.index());
  case fb::Space::Cache:
    return plane(buffer.index(), buffer.plane());
  case fb::Space::Input:
    return stepBuffer.get() + layout.inputs[buffer.index()];
  case fb::Space::Output:
    return output(buffer.index());
  case fb::Space::Rows:
    return stepBuffer.get() + layout.rows;
  case fb::Space::Sampling:
    return stepBuffer.get() + layout.sampling;
  case fb::Space::Pages:
    return pageTable.get();
  case fb::Space::Arena:
    return arena.get() + buffer.offset() + buffer.offset_per_row() * capacity;
  case fb::Space::Slab:
    return slab.get();
  }
  fail("buffer space {} is unknown", static_cast<int>(buffer.space()));
}

void Executor::launchTimed(std::span<const PlacedLaunch> launches,
                           std::span<const KernelCall> calls, const std::function<void()> &replay) {
  std::vector<std::unique_ptr<Event>> events(calls.size() + 1);
  std::ranges::generate(events, [&] { return device.makeEvent(true); });
  // Short kernels finish faster than the host can launch them, and would be charged for the wait.
  // Running the step a few times first gives the host a lead.
  if (replay && !device.isHost())
    for (int i = 0; i < 4; ++i)
      replay();
  events[0]->record();
  for (size_t i = 0; i < calls.size(); ++i) {
    device.launch(calls[i]);
    events[i + 1]->record();
  }
  device.finish();
  for (size_t i = 0; i < calls.size(); ++i) {
    KernelProfile &kernel = (*profile)[calls[i].kernel];
    ++kernel.launches;
    kernel.seconds += events[i + 1]->secondsSince(*events[i]);
    kernel.weightBytes += launches[i].launch->weight_bytes;
  }
}

void Executor::mapPages(int32_t slot, int64_t first, std::span<const int32_t> pages) {
  // The staging mirrors the table. An entry changes only when its slot has a new sequence, and by
  // then no step of the old one is queued.
  int64_t offset = (slot * plan.pagesPerSequence + first) * int64_t{sizeof(int32_t)};
  std::memcpy(pageStaging.get() + offset, pages.data(), pages.size_bytes());
  device.upload(pageTable.get() + offset, pageStaging.get() + offset,
                static_cast<int64_t>(pages.size_bytes()));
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
