#include "runtime/checkpoint/Synth.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/Fill.h"
#include "runtime/checkpoint/SafetensorsWriter.h"

#include <algorithm>
#include <atomic>
#include <future>

namespace fs = std::filesystem;

namespace tenon {
namespace {

OutputTensor seededTensor(const std::string &name, const fb::SourceT &source, uint64_t seed) {
  int64_t bytes = sourceBytes(source);
  auto write = [name = name, &source, seed, bytes](OutputFile &file) {
    FillTable table(source);
    std::string piece;
    for (int64_t done = 0; done < bytes; done += kFillPieceBytes) {
      piece.resize(std::min(kFillPieceBytes, bytes - done));
      table.fill(fillKey(seed, name, done / kFillPieceBytes), piece);
      file.write(piece);
    }
  };
  return {name, storedType(source.element, source.shape), bytes, std::move(write)};
}

std::vector<std::vector<OutputTensor>> planShards(const WeightList &weights,
                                                  const SynthOptions &options) {
  auto sources = fillSources(weights);
  std::vector<std::pair<std::string, const fb::SourceT *>> order(sources.begin(), sources.end());
  // Wide elements go first, so that every tensor is aligned without gaps.
  std::ranges::sort(order, {}, [](const auto &entry) {
    return std::pair(-unitBytes(entry.second->element), std::string_view(entry.first));
  });
  std::vector<std::vector<OutputTensor>> shards(1);
  int64_t used = 0;
  for (const auto &[name, source] : order) {
    OutputTensor tensor = seededTensor(name, *source, options.seed);
    if (used > 0 && used + tensor.bytes > options.shardBytes) {
      shards.emplace_back();
      used = 0;
    }
    used += tensor.bytes;
    shards.back().push_back(std::move(tensor));
  }
  return shards;
}

} // namespace

void writeSeededCheckpoint(const fs::path &folder, const WeightList &weights,
                           const SynthOptions &options) {
  std::vector<std::vector<OutputTensor>> shards = planShards(weights, options);
  auto shardName = [&](size_t i) {
    return shards.size() == 1
               ? std::string(kSingleShardName)
               : fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
  };
  std::map<std::string, std::string> shardOf;
  int64_t totalBytes = 0;
  for (size_t i = 0; i < shards.size(); ++i)
    for (const OutputTensor &tensor : shards[i]) {
      shardOf[tensor.name] = shardName(i);
      totalBytes += tensor.bytes;
    }

  std::error_code error;
  if (fs::create_directories(folder, error); error)
    fail("cannot make the folder '{}': {}", folder.string(), error.message());
  if (uintmax_t room = fs::space(folder).available;
      !options.headersOnly && std::cmp_greater(totalBytes, room))
    fail("the checkpoint takes {}, but '{}' has room for {}. With --headers-only it can still be "
         "compiled.",
         formatBytes(totalBytes), folder.string(), formatBytes(static_cast<int64_t>(room)));

  std::deque<OutputFile> files;
  for (size_t i = 0; i < shards.size(); ++i)
    files.emplace_back(folder / shardName(i));
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> writers;
  while (writers.size() < std::min<size_t>(shards.size(), std::thread::hardware_concurrency() + 1))
    writers.push_back(std::async(std::launch::async, [&] {
      for (size_t i = next++; i < shards.size(); i = next++)
        writeSafetensors(files[i], shards[i], options.headersOnly);
    }));
  for (std::future<void> &writer : writers)
    writer.get();
  for (const auto &[name, text] : options.files)
    files.emplace_back(folder / name).write(text);
  if (shards.size() > 1)
    files.emplace_back(folder / kShardIndexName).write(shardIndexText(shardOf, totalBytes));
  for (OutputFile &file : files)
    file.commit();
  // Readers would go by what an earlier checkpoint of the other kind left here.
  fs::remove(folder / (shards.size() > 1 ? kSingleShardName : kShardIndexName));
}

} // namespace tenon
