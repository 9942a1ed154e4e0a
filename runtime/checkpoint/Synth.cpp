#include "runtime/checkpoint/Synth.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/Fill.h"
#include "runtime/checkpoint/SafetensorsWriter.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>

namespace fs = std::filesystem;

namespace tenon {
namespace {

/// The metadata by which seeded weights are told from real ones.
constexpr const char *kMarkKey = "generator";
constexpr const char *kMark = "tenon synth";

bool hasMark(const fs::path &path) {
  if (!fs::is_regular_file(path))
    return false;
  MappedFile file(path);
  uint64_t length = 0;
  if (file.bytes().size() < sizeof length)
    return false;
  std::memcpy(&length, file.bytes().data(), sizeof length);
  try {
    auto header = nlohmann::json::parse(file.bytes().substr(sizeof length, length));
    return header.at("__metadata__").at(kMarkKey) == kMark;
  } catch (const nlohmann::json::exception &) {
    return false;
  }
}

/// Only a checkpoint that is itself seeded may be written over.
void checkReplaceable(const fs::path &folder, const SynthOptions &options) {
  if (!fs::is_directory(folder))
    return;
  bool seeded = false;
  for (const fs::path &file : fs::directory_iterator(folder)) {
    if (file.extension() != ".safetensors")
      continue;
    if (!hasMark(file))
      fail("'{}' was not written by `tenon synth`, and may be real weights. Choose another folder.",
           file.string());
    seeded = true;
  }
  if (seeded)
    return;
  for (const auto &[name, text] : options.files)
    if (fs::path file = folder / name; fs::exists(file) && readFile(file) != text)
      fail("'{}' was not written by `tenon synth`, and would be replaced. Choose another folder.",
           file.string());
}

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
  checkReplaceable(folder, options);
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
        writeSafetensors(files[i], shards[i], options.headersOnly, {{kMarkKey, kMark}});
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
