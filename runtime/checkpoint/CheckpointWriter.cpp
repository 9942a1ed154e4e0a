#include "runtime/checkpoint/CheckpointWriter.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/Gguf.h"

#include <atomic>
#include <future>

namespace fs = std::filesystem;

namespace tenon {

constexpr std::string_view kGgufName = "model.gguf";

static std::vector<std::vector<OutputTensor>> planShards(std::vector<OutputTensor> tensors,
                                                         const WriterOptions &options) {
  std::vector<std::vector<OutputTensor>> shards(1);
  int64_t used = 0;
  for (OutputTensor &tensor : tensors) {
    if (!options.gguf && used > 0 && used + tensor.bytes > options.shardBytes) {
      shards.emplace_back();
      used = 0;
    }
    used += tensor.bytes;
    shards.back().push_back(std::move(tensor));
  }
  return shards;
}

void writeCheckpoint(const fs::path &folder, std::vector<OutputTensor> tensors,
                     const WriterOptions &options) {
  std::vector<std::vector<OutputTensor>> shards = planShards(std::move(tensors), options);
  auto shardName = [&](size_t i) {
    return shards.size() == 1
               ? std::string(options.gguf ? kGgufName : kSingleShardName)
               : std::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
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
    fail("the checkpoint takes {}, but '{}' has room for {}", formatBytes(totalBytes),
         folder.string(), formatBytes(static_cast<int64_t>(room)));

  std::deque<OutputFile> files;
  for (size_t i = 0; i < shards.size(); ++i)
    files.emplace_back(folder / shardName(i));
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> writers;
  size_t threads = options.concurrent ? std::thread::hardware_concurrency() + 1 : 1;
  while (writers.size() < std::min(shards.size(), threads))
    writers.push_back(std::async(std::launch::async, [&] {
      for (size_t i = next++; i < shards.size(); i = next++)
        (options.gguf ? writeGguf : writeSafetensors)(files[i], shards[i], options.headersOnly,
                                                      options.metadata);
    }));
  for (std::future<void> &writer : writers)
    writer.get();
  for (const auto &[name, text] : options.files)
    files.emplace_back(folder / name).write(text);
  if (shards.size() > 1)
    files.emplace_back(folder / kShardIndexName).write(shardIndexText(shardOf, totalBytes));
  for (OutputFile &file : files)
    file.commit();
  // Readers would go by what an earlier checkpoint of another kind left here.
  for (std::string_view name : {kSingleShardName, kShardIndexName, kGgufName})
    if (name != (shards.size() > 1 ? std::string(kShardIndexName) : shardName(0)))
      fs::remove(folder / name);
}

} // namespace tenon
