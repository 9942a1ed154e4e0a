#include "runtime/checkpoint/Synth.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/Fill.h"
#include "runtime/checkpoint/Gguf.h"
#include "runtime/checkpoint/QuantState.h"

#include <algorithm>
#include <cstring>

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
    if (file.bytes().starts_with(kGgufMagic))
      return GgufHeader(file.bytes(), path.string()).metadata.at(kMarkKey) == kMark;
    auto header = nlohmann::json::parse(file.bytes().substr(sizeof length, length));
    return header.at("__metadata__").at(kMarkKey) == kMark;
  } catch (const std::exception &) {
    return false;
  }
}

/// Only a checkpoint that is itself seeded may be written over.
void checkReplaceable(const fs::path &folder, const WriterOptions &options) {
  if (!fs::is_directory(folder))
    return;
  bool seeded = false;
  for (const fs::path &file : fs::directory_iterator(folder)) {
    if (file.extension() != ".safetensors" && file.extension() != ".gguf")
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
  if (source.element == fb::Element::QuantState)
    return quantStateTensor(name, source.shape, source.mean);
  StoredType type = storedType(source.element, source.shape);
  if (std::string_view given = givenValues(source); !given.empty())
    return borrowTensor(name, type, given);
  int64_t bytes = sourceBytes(source);
  auto write = [name = name, &source, seed, bytes](OutputFile &file) {
    FillTable table(source);
    std::string piece;
    for (int64_t done = 0; done < bytes; done += table.pieceBytes()) {
      piece.resize(std::min(table.pieceBytes(), bytes - done));
      table.fill(fillKey(seed, name, done / table.pieceBytes()), piece);
      file.write(piece);
    }
  };
  return {name, type, bytes, std::move(write)};
}

} // namespace

WriterOptions optionsFor(const fb::ArtifactT &artifact) {
  WriterOptions options{.gguf = artifact.gguf};
  auto add = [&](const char *file, const char *key, const std::string &text) {
    if (!text.empty())
      (artifact.gguf ? options.metadata[key] : options.files[file]) = text;
  };
  add("config.json", kGgufConfigKey, artifact.config);
  add("tokenizer.json", kGgufTokenizerKey, artifact.tokenizer);
  add("chat_template.jinja", kGgufChatTemplateKey, artifact.chat_template);
  return options;
}

void writeSeededCheckpoint(const fs::path &folder, const WeightList &weights, uint64_t seed,
                           WriterOptions options) {
  checkReplaceable(folder, options);
  std::vector<OutputTensor> tensors;
  for (const auto &[name, source] : fillSources(weights))
    tensors.push_back(seededTensor(name, *source, seed));
  // Wide elements go first, so that every tensor is aligned without gaps.
  std::ranges::sort(tensors, {}, [](const OutputTensor &tensor) {
    return std::pair(-unitBytes(findElement(tensor.type.dtype).value_or(fb::Element::U8)),
                     std::string_view(tensor.name));
  });
  options.metadata[kMarkKey] = kMark;
  options.concurrent = true;
  writeCheckpoint(folder, std::move(tensors), options);
}

} // namespace tenon
