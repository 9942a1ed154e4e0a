#include "compiler/DriverInput.h"

#include "compiler/hub/Hub.h"
#include "compiler/import/GgufModel.h"
#include "compiler/import/Quantization.h"
#include "compiler/import/Sources.h"
#include "compiler/models/Families.h"
#include "runtime/Error.h"
#include "runtime/checkpoint/Gguf.h"
#include "runtime/text/Chat.h"
#include "runtime/text/JsonNode.h"
#include "runtime/text/Tokenizer.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include <print>

namespace fs = std::filesystem;
using namespace mlir;

namespace tenon::driver {
namespace {

/// The .mlir file, the config or the GGUF file that `model` stands for.
fs::path findDescription(const std::string &model) {
  fs::path path = !fs::exists(model) && isHubName(model) && !model.ends_with(".mlir") &&
                          !model.ends_with(".json") && !model.ends_with(".gguf")
                      ? fetchHubModel(model)
                      : fs::path(model);
  if (!fs::exists(path))
    fail("'{}' does not exist, and is not a Hub name such as 'Qwen/Qwen3-0.6B'", model);
  if (fs::is_directory(path))
    return findGguf(path).value_or(path / "config.json");
  if (!llvm::is_contained({".mlir", ".json", ".gguf"}, path.extension()))
    fail(
        "'{}' is not a model: give a checkpoint's folder, a .gguf file, a Hub name or a .mlir file",
        model);
  return path;
}

/// Empty for a tokenizer that cannot be loaded, since the model still works on token ids.
std::string usableTokenizer(const std::string &origin, function_ref<std::string()> read) {
  try {
    std::string json = read();
    if (!json.empty())
      Tokenizer loaded(json);
    return json;
  } catch (const Error &error) {
    std::println(stderr, "warning: {} is left out, so the artifact takes only token ids: {}",
                 origin, error.what());
    return {};
  }
}

void readText(const fs::path &weights, const Checkpoint &checkpoint, fb::ArtifactT &artifact) {
  if (const nlohmann::json *metadata = checkpoint.ggufMetadata()) {
    artifact.tokenizer = usableTokenizer(std::format("the tokenizer of '{}'", weights.string()),
                                         [&] { return models::tokenizerOfGguf(*metadata); });
    if (nlohmann::json text = metadata->value(kGgufChatTemplateKey, nlohmann::json());
        text.is_string())
      artifact.chat_template = text;
    return;
  }
  fs::path folder = fs::is_directory(weights) ? weights : weights.parent_path();
  if (fs::path file = folder / "tokenizer.json"; fs::exists(file)) {
    std::string json = readFile(file);
    try {
      text::JsonNode::parse(json, [](text::JsonNode) {});
    } catch (const Error &error) {
      fail("cannot read '{}': {}", file.string(), error.what());
    }
    artifact.tokenizer = usableTokenizer(std::format("'{}'", file.string()), [&] { return json; });
  }
  artifact.chat_template = readChatTemplate(folder);
}

std::vector<int32_t> readEndTokens(const models::Config &config, const fs::path &description) {
  std::vector<models::Config> places{config, config.textModel()};
  if (fs::path file = description.parent_path() / "generation_config.json";
      description.extension() == ".json" && fs::exists(file))
    places.emplace_back(readFile(file), file.string());
  llvm::SetVector<int32_t, std::vector<int32_t>> tokens;
  for (const models::Config &place : places)
    tokens.insert_range(place.integers("eos_token_id", {0, INT32_MAX - 1}));
  return tokens.takeVector();
}

/// Whether some weight has a type that only GGUF files hold.
bool hasBlocks(ModuleOp model) {
  return llvm::any_of(listWeights(model), [](const auto &weight) {
    return unitValues(weight->sources[0]->element) > 1;
  });
}

} // namespace

OwningOpRef<ModuleOp> loadModel(const InputOptions &options, MLIRContext &context,
                                llvm::SourceMgr &sources, fb::ArtifactT &artifact) {
  fs::path file = findDescription(options.model);
  fs::path own = fs::absolute(file).lexically_normal();
  bool handWritten = file.extension() == ".mlir", isGguf = file.extension() == ".gguf";
  std::string text =
      isGguf ? models::configOfGguf(Checkpoint(file), file.string()) : readFile(file);

  std::optional<Checkpoint> checkpoint;
  if (!options.configOnly && (!handWritten || !options.weights.empty())) {
    fs::path weights = options.weights.empty() ? (isGguf ? own : own.parent_path())
                                               : fs::absolute(options.weights);
    artifact.weights_path = weights.string();
    artifact.gguf = checkpoint.emplace(weights).ggufMetadata() != nullptr;
    // The two differ in their tensors' conventions, and in what the config says of rotations.
    if (!handWritten && artifact.gguf != isGguf)
      fail("'{}' cannot take the weights in '{}', since only one of them is GGUF. Compile the "
           "weights themselves.",
           options.model, options.weights);
    readText(weights, *checkpoint, artifact);
  }
  if (!options.format.empty() && handWritten)
    fail("--format does not apply to '{}', which declares its own", file.string());
  if (llvm::is_contained(models::ggufMixes(), options.format))
    artifact.gguf = true;
  if (!options.format.empty())
    text = models::withQuantization({text, file.string()}, artifact.gguf ? "" : options.format);

  OwningOpRef<ModuleOp> module;
  artifact.revision = options.revision;
  if (handWritten) {
    if (options.taps)
      fail("--taps does not apply to '{}'. Return the values from its function.", file.string());
    artifact.model = file.stem().string();
    sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, file.string()), {});
    module = parseSourceFile<ModuleOp>(sources, &context);
    artifact.gguf = artifact.gguf || (module && hasBlocks(*module));
  } else {
    artifact.config = text;
    module = ModuleOp::create(UnknownLoc::get(&context));
    models::Import source{{text, file.string()},
                          checkpoint ? &*checkpoint : nullptr,
                          options.taps,
                          *module,
                          artifact,
                          artifact.gguf ? options.format : "",
                          options.draftHead};
    models::importModel(source);
    module.get()->setAttr(kEndTokensAttr,
                          DenseI32ArrayAttr::get(&context, readEndTokens(source.config, file)));
    if (failed(verify(*module)))
      return nullptr;
  }
  if (module && options.draftHead && llvm::hasSingleElement(module->getOps<func::FuncOp>()))
    fail("--draft-head does not apply to '{}', which has none that Tenon supports", artifact.model);
  if (!options.revision.empty() && artifact.revision_marks.empty())
    fail("--revision does not apply to '{}', which has only one", artifact.model);
  if (module && checkpoint)
    checkpoint->checkFits(listWeights(*module), /*strictly=*/!handWritten);
  return module;
}

} // namespace tenon::driver
