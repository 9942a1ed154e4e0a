#include "runtime/model/Weights.h"

#include "runtime/Hash.h"
#include "runtime/Stopwatch.h"
#include "runtime/checkpoint/Fill.h"
#include "runtime/checkpoint/Revision.h"
#include "runtime/device/Machine.h"
#include "runtime/model/Uploader.h"

#include <map>
#include <numeric>

namespace fs = std::filesystem;

namespace tenon {
namespace {

/// Makes one slice of a source readable by kernels and returns its address, which is `room` unless
/// it was readable already.
using Provider = std::function<char *(const fb::SourceT &source, int slice, char *room)>;

void checkRevision(const fb::ArtifactT &artifact, const fs::path &path) {
  std::optional<std::string> found =
      detectRevision(fs::is_directory(path) ? path : path.parent_path(), artifact.revision_marks);
  if (found && *found != artifact.revision)
    fail("the weights in '{}' are revision {}, but the artifact has the arithmetic of revision {}. "
         "Compile it again with --revision {}.",
         path.string(), *found, artifact.revision, *found);
}

std::unique_ptr<Checkpoint> openCheckpoint(const fb::ArtifactT &artifact, const fb::TargetT &target,
                                           const fs::path &given) {
  fs::path recorded = artifact.weights_path;
  if (given.empty() && recorded.empty())
    fail("the artifact records no checkpoint. Give --weights PATH or --random-weights SEED.");
  if (given.empty() && !fs::exists(recorded))
    fail("the weights that the artifact was compiled from are no longer at '{}'. Say where they "
         "are with --weights PATH.",
         recorded.string());
  auto checkpoint = std::make_unique<Checkpoint>(given.empty() ? recorded : given);
  checkpoint->checkFits(target.weights, /*strictly=*/!artifact.config.empty());
  for (const auto &weight : target.weights)
    for (const auto &source : weight->sources)
      for (int slice = 0; slice < weight->slices; ++slice)
        checkpoint->data(*source, slice);
  if (std::error_code absent; !given.empty() && !fs::equivalent(given, recorded, absent))
    checkRevision(artifact, given);
  return checkpoint;
}

Provider checkpointProvider(const Checkpoint &checkpoint, Device &device, Uploader &uploader) {
  return [&](const fb::SourceT &source, int slice, char *room) {
    std::string_view data = checkpoint.data(source, slice);
    int alignment = std::gcd(unitBytes(source.element), 8);
    if (device.isHost() && reinterpret_cast<uintptr_t>(data.data()) % alignment == 0)
      return const_cast<char *>(data.data());
    uploader.upload(room, data);
    return room;
  };
}

/// Draws seeded tensors on the device.
class Filler {
public:
  Filler(const fb::TargetT &target, Device &device, Uploader &uploader, uint64_t seed)
      : kernel(target.fill_kernel), device(device), uploader(uploader), seed(seed),
        sources(fillSources(target.weights)) {}

  char *operator()(const fb::SourceT &source, int slice, char *room) {
    std::string name = sourceName(source, slice);
    if (std::string_view given = givenValues(source); !given.empty()) {
      uploader.upload(room, given);
      return room;
    }
    const Table &table = tableFor(*sources.at(name));
    int64_t bytes = sourceBytes(source), most = table.host.pieceBytes();
    for (int64_t done = 0; done < bytes; done += most)
      fillPiece(table, fillKey(seed, name, done / most), room + done, std::min(most, bytes - done));
    return room;
  }

private:
  struct Table {
    explicit Table(const fb::SourceT &source) : host(source) {}

    FillTable host;
    Memory onDevice;
  };

  const Table &tableFor(const fb::SourceT &source) {
    auto [entry, isNew] =
        tables.try_emplace({source.element, source.mean, source.deviation}, source);
    Table &table = entry->second;
    if (isNew) {
      const auto &patterns = table.host.patterns;
      table.onDevice = device.allocate(sizeof patterns);
      uploader.upload(table.onDevice.get(),
                      {reinterpret_cast<const char *>(patterns.data()), sizeof patterns});
    }
    return table;
  }

  void fillPiece(const Table &table, uint32_t key, char *to, int64_t bytes) {
    // The kernel's units are no wider than a pattern.
    if (table.host.unit > 4)
      return uploader.upload(to, bytes, table.host.unit, [&](std::span<char> part, int64_t offset) {
        table.host.fill(key, part, offset);
      });
    int64_t chunks = divideUp(bytes, 16);
    device.launch({.kernel = kernel,
                   .blocks = divideUp(chunks, abi::kFillChunksPerBlock),
                   .rowBegin = static_cast<int32_t>(key),
                   .rowEnd = table.host.unit,
                   .span = static_cast<int32_t>(chunks),
                   .buffers = {table.onDevice.get(), to}});
  }

  int kernel;
  Device &device;
  Uploader &uploader;
  uint64_t seed;
  std::unordered_map<std::string, const fb::SourceT *> sources;
  std::map<std::tuple<fb::Element, float, float>, Table> tables;
};

/// Returns where the weight is, which is `room` unless the checkpoint's mapping serves.
char *loadWeight(const fb::WeightT &weight, char *room, char *staging, const Provider &provide,
                 Device &device) {
  if (!isStaged(weight))
    return provide(*weight.sources[0], 0, room);
  for (int slice = 0; slice < weight.slices; ++slice) {
    std::vector<char *> buffers;
    char *next = staging;
    for (const auto &source : weight.sources) {
      buffers.push_back(provide(*source, slice, next));
      next += paddedBytes(sourceBytes(*source));
    }
    buffers.push_back(room + slice * weight.slice_bytes);
    if (weight.pack_kernel == -1)
      device.copy(buffers[1], buffers[0], sourceBytes(*weight.sources[0]));
    else
      device.launch({.kernel = weight.pack_kernel,
                     .blocks = weight.pack_blocks,
                     .buffers = std::move(buffers)});
  }
  return room;
}

/// A sum over pieces, so that neither threads nor shards change it.
uint64_t digestOf(const Checkpoint &checkpoint) {
  constexpr size_t kPieceBytes = 16 * kMebibyte;
  std::vector<std::pair<std::string_view, uint64_t>> pieces;
  for (const auto &[name, tensor] : checkpoint.tensors()) {
    std::string_view data = checkpoint.data(tensor);
    for (size_t at = 0; at < data.size(); at += kPieceBytes)
      pieces.emplace_back(data.substr(at, kPieceBytes), xxh3(name + tensor.type.describe(), at));
  }
  std::atomic<uint64_t> sum = 0;
  ThreadPool(usableCores()).run(std::ssize(pieces), [&](int64_t i, int) {
    sum += xxh3(pieces[i].first, pieces[i].second);
  });
  return sum;
}

} // namespace

Weights::Weights(const fb::ArtifactT &artifact, const fb::TargetT &target, const MemoryPlan &plan,
                 Device &device, const WeightOptions &options) {
  Stopwatch watch;
  if (!options.randomSeed && !target.weights.empty())
    checkpoint = openCheckpoint(artifact, target, options.path);
  if (checkpoint) {
    path = fs::absolute(checkpoint->location());
    stamp = checkpoint->stamp();
  } else {
    knownDigest = xxh3("seeded", options.randomSeed.value_or(0));
  }

  memory = device.allocate(plan.weights);
  Memory staging = device.allocate(plan.loading);
  Uploader uploader(device);
  std::optional<Filler> filler;
  Provider provide;
  if (options.randomSeed)
    provide = std::ref(filler.emplace(target, device, uploader, *options.randomSeed));
  else if (checkpoint)
    provide = checkpointProvider(*checkpoint, device, uploader);

  char *next = memory.get();
  for (const auto &constant : target.constants) {
    uploader.upload(next,
                    {reinterpret_cast<const char *>(constant->data.data()), constant->data.size()});
    constants.push_back(next);
    next += paddedBytes(std::ssize(constant->data));
  }
  for (const auto &weight : target.weights) {
    weights.push_back(loadWeight(*weight, next, staging.get(), provide, device));
    next += paddedBytes(weightBytes(*weight));
    if (options.progress)
      options.progress(next - memory.get(), plan.weights);
  }
  device.finish();
  leastFreeBytes = device.freeBytes();
  if (!device.isHost())
    checkpoint.reset();
  loadSeconds = watch.lap();
}

uint64_t Weights::digest() const {
  if (knownDigest)
    return *knownDigest;
  Checkpoint files(path);
  if (files.stamp() != stamp)
    fail("cannot identify the weights: '{}' has changed since it was loaded", path.string());
  return knownDigest.emplace(digestOf(files));
}

} // namespace tenon
