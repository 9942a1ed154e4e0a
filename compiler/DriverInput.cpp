#include "compiler/DriverInput.h"

#include "compiler/hub/Hub.h"
#include "compiler/import/Sources.h"
#include "compiler/models/Families.h"
#include "runtime/Error.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/text/Chat.h"
#include "runtime/text/JsonNode.h"
#include "runtime/text/Tokenizer.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

namespace fs = std::filesystem;
using namespace mlir;

namespace tenon::driver {
namespace {

/// The .mlir file or the config that `model` stands for.
fs::path findDescription(const std::string &model) {
  fs::path path = !fs::exists(model) && isHubName(model) && !model.ends_with(".mlir") &&
                          !model.ends_with(".json")
                      ? fetchHubModel(model)
                      : fs::path(model);
  if (!fs::exists(path))
    fail("'{}' does not exist, and is not a Hub name such as 'Qwen/Qwen3-0.6B'", model);
  if (fs::is_directory(path))
    return path / "config.json";
  if (path.extension() != ".mlir" && path.extension() != ".json")
    fail("'{}' is not a model: give a safetensors checkpoint's folder, a Hub name or a .mlir file",
         model);
  return path;
}

/// Empty for a tokenizer that cannot be loaded, since the model still works on token ids.
std::string readTokenizer(const fs::path &file) {
  std::string json = readFile(file);
  try {
    text::JsonNode::parse(json, [](text::JsonNode) {});
  } catch (const Error &error) {
    fail("cannot read '{}': {}", file.string(), error.what());
  }
  try {
    Tokenizer loaded(json);
  } catch (const Error &error) {
    fmt::print(stderr, "warning: '{}' is left out, so the artifact takes only token ids: {}\n",
               file.string(), error.what());
    return {};
  }
  return json;
}

void readText(const fs::path &folder, fb::ArtifactT &artifact) {
  if (fs::path file = folder / "tokenizer.json"; fs::exists(file))
    artifact.tokenizer = readTokenizer(file);
  artifact.chat_template = readChatTemplate(folder);
}

std::vector<int32_t> readEndTokens(const models::Config &config, const fs::path &folder) {
  std::vector<models::Config> places{config, config.textModel()};
  if (fs::path file = folder / "generation_config.json"; fs::exists(file))
    places.emplace_back(readFile(file), file.string());
  llvm::SetVector<int32_t, std::vector<int32_t>> tokens;
  for (const models::Config &place : places)
    tokens.insert_range(place.integers("eos_token_id", {0, INT32_MAX - 1}));
  return tokens.takeVector();
}

void checkWeights(ModuleOp model, const Checkpoint &checkpoint) {
  for (const auto &weight : listWeights(model))
    for (int slice = 0; slice < weight->slices; ++slice)
      for (const auto &source : weight->sources)
        checkpoint.require(sourceName(*source, slice), source->element, source->shape);
}

} // namespace

OwningOpRef<ModuleOp> loadModel(const InputOptions &options, MLIRContext &context,
                                llvm::SourceMgr &sources, fb::ArtifactT &artifact) {
  fs::path file = findDescription(options.model);
  fs::path folder = fs::absolute(file).lexically_normal().parent_path();
  bool handWritten = file.extension() == ".mlir";
  std::string text = readFile(file);

  std::optional<Checkpoint> checkpoint;
  if (!options.configOnly && (!handWritten || !options.weights.empty())) {
    fs::path weights = options.weights.empty() ? folder : fs::absolute(options.weights);
    artifact.weights_path = weights.string();
    checkpoint.emplace(weights);
    readText(fs::is_directory(weights) ? weights : weights.parent_path(), artifact);
  }

  OwningOpRef<ModuleOp> module;
  artifact.revision = options.revision;
  if (handWritten) {
    if (options.taps)
      fail("--taps does not apply to '{}'. Return the values from its function.", file.string());
    artifact.model = file.stem().string();
    sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, file.string()), {});
    module = parseSourceFile<ModuleOp>(sources, &context);
  } else {
    artifact.config = text;
    module = ModuleOp::create(UnknownLoc::get(&context));
    models::Import source{{text, file.string()},
                          checkpoint ? &*checkpoint : nullptr,
                          options.taps,
                          *module,
                          artifact};
    models::importModel(source);
    module.get()->setAttr(kEndTokensAttr,
                          DenseI32ArrayAttr::get(&context, readEndTokens(source.config, folder)));
    if (failed(verify(*module)))
      return nullptr;
  }
  if (!options.revision.empty() && artifact.revision_marks.empty())
    fail("--revision does not apply to '{}', which has only one", artifact.model);
  if (module && checkpoint)
    checkWeights(*module, *checkpoint);
  return module;
}

} // namespace tenon::driver
