#include "runtime/checkpoint/Checkpoint.h"

#include "runtime/Sizes.h"
#include "runtime/checkpoint/Gguf.h"
#include "runtime/checkpoint/QuantState.h"

#include <cstring>
#include <regex>
#include <set>
#include <unordered_set>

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

/// All parts of the GGUF model that `file` belongs to, by their names.
static std::vector<fs::path> partsOf(const fs::path &file) {
  static const std::regex kPart(R"((.*)-\d{5}-of-(\d{5})\.gguf)");
  std::string name = file.filename().string();
  std::smatch match;
  if (!std::regex_match(name, match, kPart))
    return {file};
  std::vector<fs::path> parts(std::max(std::stoi(match[2]), 1), file.parent_path());
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] /= std::format("{}-{:05}-of-{}.gguf", match.str(1), i + 1, match.str(2));
  return parts;
}

std::optional<fs::path> findGguf(const fs::path &folder) {
  if (fs::exists(folder / kShardIndexName) || fs::exists(folder / kSingleShardName))
    return std::nullopt;
  std::set<std::string> models;
  for (const fs::path &file : fs::directory_iterator(folder))
    // A vision tower comes in a file of its own.
    if (file.extension() == ".gguf" && !file.filename().string().starts_with("mmproj"))
      models.insert(partsOf(file).front().filename().string());
  if (models.size() > 1)
    fail("'{}' holds several GGUF models. Name one of them: {}", folder.string(), joined(models));
  return models.empty() ? std::nullopt : std::optional(folder / *models.begin());
}

Checkpoint::Checkpoint(const fs::path &path) : path(path) {
  std::vector<fs::path> files;
  if (std::optional<fs::path> file = fs::is_directory(path) ? findGguf(path) : path) {
    files = partsOf(*file);
  } else if (fs::path index = path / kShardIndexName; fs::exists(index)) {
    for (const std::string &name : shardNames(readFile(index), index.string()))
      files.push_back(path / name);
  } else if (fs::exists(path / kSingleShardName)) {
    files = {path / kSingleShardName};
  } else {
    fail("'{}' has no weights: it holds neither {} nor {} nor a GGUF file", path.string(),
         kSingleShardName, kShardIndexName);
  }
  for (const fs::path &file : files)
    addShard(file);
  if (json parts = metadata ? metadata->value("split.count", json()) : json(); parts > files.size())
    fail("'{}' is one of {} parts, whose names must end as in -00001-of-{:0>5}.gguf", path.string(),
         parts.dump(), parts.dump());
}

std::string Checkpoint::stamp() const {
  std::string all;
  for (const Shard &shard : shards)
    all += shard.file.stamp;
  return all;
}

void Checkpoint::addShard(const fs::path &file) {
  Shard &shard = shards.emplace_back(file);
  std::string_view bytes = shard.file.bytes();
  if (bytes.starts_with("version https://git-lfs"))
    fail("'{}' is a Git LFS pointer. Fetch its contents with `git lfs pull`.", file.string());
  if (bytes.starts_with(kGgufMagic))
    addGguf(shard);
  else if (file.extension() == ".gguf")
    fail("'{}' is not a GGUF file: it does not start with '{}'", file.string(), kGgufMagic);
  else
    addSafetensors(shard);
}

void Checkpoint::addTensor(const std::string &name, StoredType type, int64_t begin, int64_t end) {
  Shard &shard = shards.back();
  if (begin < 0 || end < begin)
    fail("'{}' is corrupt: tensor '{}' has impossible offsets", shard.path.string(), name);
  shard.declaredBytes = std::max(shard.declaredBytes, end);
  auto [earlier, isNew] =
      byName.try_emplace(name, StoredTensor{std::move(type), shards.size() - 1, begin, end});
  if (!isNew)
    fail("tensor '{}' is in both '{}' and '{}'", name, shards[earlier->second.shard].path.string(),
         shard.path.string());
}

void Checkpoint::addGguf(Shard &shard) {
  std::string_view bytes = shard.file.bytes();
  GgufHeader header(bytes, shard.path.string());
  shard.data = bytes.substr(std::min(header.dataStart, bytes.size()));
  for (auto &[name, type, offset] : header.tensors) {
    // A tensor of another type is refused if a model asks for it.
    std::optional<fb::Element> element = findElement(type.dtype);
    int64_t size = element ? tensorBytes(*element, type.shape) : 0;
    if (element && !type.shape.empty() && type.shape.back() % unitValues(*element) != 0)
      fail("'{}' is corrupt: the rows of '{}' ({}) are not whole blocks", shard.path.string(), name,
           type.describe());
    addTensor(name, std::move(type), offset, offset > INT64_MAX - size ? -1 : offset + size);
  }
  if (!metadata)
    metadata = std::make_shared<json>(std::move(header.metadata));
}

void Checkpoint::addSafetensors(Shard &shard) {
  const fs::path &file = shard.path;
  std::string_view bytes = shard.file.bytes();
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
      const json &range = entry.at("data_offsets");
      addTensor(name, {entry.at("dtype").get<std::string>(), entry.at("shape").get<Shape>()},
                range.at(0).get<int64_t>(), range.at(1).get<int64_t>());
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
  if (!tensor && element == fb::Element::QuantState)
    tensor = find(otherQuantState(name));
  if (!tensor)
    fail("tensor '{}' ({}) is missing from '{}'", name, needed.describe(), path.string());
  if (element == fb::Element::QuantState)
    return *tensor;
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

void Checkpoint::checkFits(std::span<const std::unique_ptr<fb::WeightT>> weights,
                           bool strictly) const {
  auto moduleOf = [](const std::string &name) { return name.substr(0, name.rfind('.')); };
  std::unordered_set<std::string> used, modules;
  for (const auto &weight : weights)
    for (int slice = 0; slice < weight->slices; ++slice)
      for (const auto &source : weight->sources) {
        std::string name = sourceName(*source, slice);
        require(name, source->element, source->shape);
        modules.insert(moduleOf(name));
        used.insert(std::move(name));
      }
  if (!strictly)
    return;
  for (const auto &[name, tensor] : byName) {
    auto endsIn = [&](std::initializer_list<std::string_view> ends) {
      return std::ranges::any_of(ends, [&](std::string_view end) { return name.ends_with(end); });
    };
    // A GGUF file holds only a text model, and turns on some arithmetic by nothing but a tensor.
    // A layer that reads another's cache may still have its own projections.
    bool matters = metadata ? !endsIn({"attn_k.weight", "attn_v.weight", "attn_k_norm.weight"})
                            : (endsIn({".weight_global_scale", ".weight_scale_2", ".weight_g_idx",
                                       ".pre_quant_scale", ".biases"}) ||
                               (endsIn({".weight_zero_point"}) && tensor.type.dtype == "I32")) &&
                                  modules.contains(moduleOf(name));
    if (matters && !used.contains(name))
      fail("'{}' has the tensor '{}', which changes its arithmetic but which this model does not "
           "use",
           path.string(), name);
  }
}

std::string_view Checkpoint::data(const fb::SourceT &source, int slice) const {
  std::string name = sourceName(source, slice);
  std::string_view bytes = data(require(name, source.element, source.shape));
  if (source.element != fb::Element::QuantState)
    return bytes;
  float &offset = offsets[name] = readQuantState(bytes, name, source.shape);
  return {reinterpret_cast<const char *>(&offset), sizeof offset};
}

} // namespace tenon
