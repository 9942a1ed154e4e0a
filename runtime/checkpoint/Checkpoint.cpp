#include "runtime/checkpoint/Checkpoint.h"

#include "runtime/Error.h"

#include <nlohmann/json.hpp>

#include <cstring>
#include <set>

namespace fs = std::filesystem;
using nlohmann::json;

namespace tenon {

std::vector<std::string> shardNames(std::string_view index, const std::string &origin) {
  std::set<std::string> names;
  try {
    json document = json::parse(index);
    for (const json &name : document.at("weight_map"))
      names.insert(name.get<std::string>());
  } catch (const json::exception &error) {
    fail("'{}' is not a valid shard index: {}", origin, error.what());
  }
  for (const std::string &name : names) {
    fs::path relative = fs::path(name).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..")
      fail("'{}' names the shard '{}', which is outside its folder", origin, name);
  }
  return {names.begin(), names.end()};
}

Checkpoint::Checkpoint(const fs::path &path) : path(path) {
  if (!fs::is_directory(path)) {
    addShard(path);
  } else if (fs::path index = path / kShardIndexName; fs::exists(index)) {
    for (const std::string &name : shardNames(readFile(index), index.string()))
      addShard(path / name);
  } else if (fs::exists(path / kSingleShardName)) {
    addShard(path / kSingleShardName);
  } else {
    fail("'{}' has no weights: it holds neither {} nor {}", path.string(), kSingleShardName,
         kShardIndexName);
  }
}

void Checkpoint::addShard(const fs::path &file) {
  Shard &shard = shards.emplace_back(file);
  std::string_view bytes = shard.file.bytes();
  if (bytes.starts_with("version https://git-lfs"))
    fail("'{}' is a Git LFS pointer. Fetch its contents with `git lfs pull`.", file.string());
  uint64_t headerBytes = 0;
  if (bytes.size() >= sizeof headerBytes)
    std::memcpy(&headerBytes, bytes.data(), sizeof headerBytes);
  if (headerBytes == 0 || headerBytes > bytes.size() - sizeof headerBytes)
    fail("'{}' is truncated or is not a safetensors file: its {} bytes hold no whole header",
         file.string(), bytes.size());
  shard.data = bytes.substr(sizeof headerBytes + headerBytes);

  try {
    json header = json::parse(bytes.substr(sizeof headerBytes, headerBytes));
    for (const auto &[name, entry] : header.get_ref<const json::object_t &>()) {
      if (name == "__metadata__")
        continue;
      const json &offsets = entry.at("data_offsets");
      StoredTensor tensor{{entry.at("dtype").get<std::string>(), entry.at("shape").get<Shape>()},
                          shards.size() - 1,
                          offsets.at(0).get<int64_t>(),
                          offsets.at(1).get<int64_t>()};
      if (tensor.begin < 0 || tensor.end < tensor.begin)
        fail("'{}' is corrupt: tensor '{}' has impossible offsets", file.string(), name);
      shard.declaredBytes = std::max(shard.declaredBytes, tensor.end);
      auto [earlier, isNew] = byName.try_emplace(name, std::move(tensor));
      if (!isNew)
        fail("tensor '{}' is in both '{}' and '{}'", name,
             shards[earlier->second.shard].path.string(), file.string());
    }
  } catch (const json::exception &error) {
    fail("'{}' has a corrupt safetensors header: {}", file.string(), error.what());
  }
}

const StoredTensor *Checkpoint::find(const std::string &name) const {
  auto found = byName.find(name);
  return found == byName.end() ? nullptr : &found->second;
}

const StoredTensor &Checkpoint::require(const std::string &name, fb::Element element,
                                        const Shape &shape) const {
  StoredType needed = storedType(element, shape);
  const StoredTensor *tensor = find(name);
  if (!tensor)
    fail("tensor '{}' ({}) is missing from '{}'", name, needed.describe(), path.string());
  if (tensor->type != needed)
    fail("tensor '{}' in '{}' is {}, but the model needs the type and shape {}", name,
         path.string(), tensor->type.describe(), needed.describe());
  if (int64_t bytes = tensorBytes(element, shape); tensor->end - tensor->begin != bytes)
    fail("'{}' is corrupt: tensor '{}' has {} bytes, but {} takes {}",
         shards[tensor->shard].path.string(), name, tensor->end - tensor->begin, needed.describe(),
         bytes);
  return *tensor;
}

std::string_view Checkpoint::data(const StoredTensor &tensor) const {
  const Shard &shard = shards[tensor.shard];
  if (std::ssize(shard.data) < shard.declaredBytes)
    fail("'{}' is truncated{}: it has {} of {} bytes of tensor data", shard.path.string(),
         shard.data.empty() ? " or holds headers only" : "", shard.data.size(),
         shard.declaredBytes);
  return shard.data.substr(tensor.begin, tensor.end - tensor.begin);
}

} // namespace tenon
