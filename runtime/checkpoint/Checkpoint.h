// Reading safetensors and GGUF files.
#pragma once

#include "runtime/Files.h"
#include "runtime/artifact/Tensors.h"

#include <nlohmann/json_fwd.hpp>

#include <deque>
#include <span>
#include <unordered_map>

namespace tenon {

constexpr std::string_view kSingleShardName = "model.safetensors";
constexpr std::string_view kShardIndexName = "model.safetensors.index.json";

struct StoredTensor {
  StoredType type;
  size_t shard;
  /// From the start of the shard's data, which follows its header.
  int64_t begin, end;
};

/// Opening reads only the headers, so the data may be absent until it is asked for.
class Checkpoint {
public:
  /// `path` is a safetensors file, any part of a GGUF model, or a folder with an index,
  /// `model.safetensors` or one GGUF model.
  explicit Checkpoint(const std::filesystem::path &path);

  /// Null unless the checkpoint is GGUF.
  const nlohmann::json *ggufMetadata() const { return metadata.get(); }

  const std::unordered_map<std::string, StoredTensor> &tensors() const { return byName; }

  const std::filesystem::path &location() const { return path; }
  /// Differs once any of its files has been changed or replaced.
  std::string stamp() const;

  /// Null if there is no such tensor.
  const StoredTensor *find(const std::string &name) const;

  /// Fails unless the tensor is there with this type. F4E2M1 shapes are in elements.
  const StoredTensor &require(const std::string &name, fb::Element element,
                              const Shape &shape) const;

  /// Fails unless every source of these weights is there. If `strictly`, it also fails on a tensor
  /// that they leave out and that would change the arithmetic.
  void checkFits(std::span<const std::unique_ptr<fb::WeightT>> weights, bool strictly) const;

  /// The tensor's bytes, valid while the checkpoint lives. Fails if its file is cut short.
  std::string_view data(const StoredTensor &tensor) const;
  /// What kernels read for one slice of a source.
  std::string_view data(const fb::SourceT &source, int slice) const;

private:
  struct Shard {
    explicit Shard(const std::filesystem::path &path) : path(path), file(path) {}

    std::filesystem::path path;
    MappedFile file;
    std::string_view data;
    int64_t declaredBytes = 0;
  };

  void addShard(const std::filesystem::path &file);
  void addSafetensors(Shard &shard);
  void addGguf(Shard &shard);
  void addTensor(const std::string &name, StoredType type, int64_t begin, int64_t end);

  std::filesystem::path path;
  std::deque<Shard> shards;
  std::unordered_map<std::string, StoredTensor> byName;
  std::shared_ptr<const nlohmann::json> metadata;
  /// What has been read from quantization states.
  mutable std::unordered_map<std::string, float> offsets;
};

/// The first file of the one GGUF model in a folder that has no safetensors checkpoint, if any.
std::optional<std::filesystem::path> findGguf(const std::filesystem::path &folder);

/// The files that a shard index names, each once. `index` is its text, and `origin` is for errors.
std::vector<std::string> shardNames(std::string_view index, const std::string &origin);

} // namespace tenon
