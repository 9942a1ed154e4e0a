// Quantizes a checkpoint by compiling its format's encoder for the CPU and running that.
#include "compiler/Compilation.h"
#include "compiler/import/Formats.h"
#include "compiler/import/Quantization.h"
#include "compiler/import/Sources.h"
#include "compiler/import/StoredWeight.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/CheckpointWriter.h"
#include "runtime/checkpoint/QuantState.h"
#include "runtime/model/Evaluate.h"

#include <nlohmann/json.hpp>

#include <numeric>
#include <set>

namespace fs = std::filesystem;
using namespace mlir;
using namespace tenon::shapes;

namespace tenon::driver {
namespace {

constexpr int64_t kLargestTile = 128, kSmallestTile = 32;
constexpr int64_t kRowValues = kLargestTile * kLargestTile, kRowsAtOnce = 256;

/// The shapes of matrices, by their names.
using Matrices = std::map<std::string, Shape>;

struct Scheme {
  /// transformers reads only whole FP8 tiles, so this drops the matrices that none would fit.
  Scheme(const std::string &format, Matrices &matrices) : bits(format == "nf4" ? 4 : 8) {
    if (format != "fp8") {
      block = bits == 4 ? models::kCodebookBlock : models::kByteCodebookBlock;
      codebook = models::standardCodebook(bits == 4 ? "nf4" : "dynamic");
      return;
    }
    auto fitted = [](const Shape &shape) { return std::gcd(shape[0], shape[1]); };
    std::erase_if(matrices,
                  [&](const auto &entry) { return fitted(entry.second) % kSmallestTile != 0; });
    tile = kLargestTile;
    for (const auto &[name, shape] : matrices)
      tile = std::gcd(tile, fitted(shape));
    block = tile * tile;
  }

  /// A block is a square of `tile` rows, or if that is 0 a piece of the flattened matrix.
  int64_t bits, block = 0, tile = 0;
  std::vector<float> codebook;
};

/// A program from rows of values to their codes, their blocks' scales, and a number for each row
/// that is 0 if all its values are finite.
void buildEncoder(ModuleOp module, const Scheme &scheme, fb::Element element) {
  MLIRContext *context = module.getContext();
  FormatOp format =
      models::declare(module, scheme.tile ? models::fp8Encoder(context, scheme.block)
                                          : models::codebookFormat(context, scheme.bits,
                                                                   scheme.block, 0, kRowValues));
  auto b = OpBuilder::atBlockEnd(module.getBody());
  auto rows = [](int64_t width, Type type) { return RankedTensorType::get({kRows, width}, type); };
  Type code = format.getPlane(0).getElementType();
  Type bytes = rows(kRowValues * scheme.bits / 8, scheme.tile ? code : b.getI8Type());
  Type scales = rows(kRowValues / scheme.block, b.getF32Type());
  auto function = func::FuncOp::create(
      b, module.getLoc(), "encode",
      b.getFunctionType({b.getType<StepType>(0), rows(kRowValues, typeFor(element, context))},
                        {bytes, scales, RankedTensorType::get(kRows, b.getF32Type())}));
  function.addEntryBlock();
  function.setArgAttr(1, kNameAttr, b.getStringAttr("values"));
  function.setResultAttr(0, kNameAttr, b.getStringAttr("codes"));
  function.setResultAttr(1, kNameAttr, b.getStringAttr("scales"));
  function.setResultAttr(2, kNameAttr, b.getStringAttr("spoiled"));
  algebra::Algebra body(function);
  Value codebook = scheme.tile ? Value()
                               : body.constant<float>(std::ssize(scheme.codebook), b.getF32Type(),
                                                      scheme.codebook);
  auto encoded = QuantizeOp::create(body, rows(kRowValues, code), scales, function.getArgument(1),
                                    SymbolRefAttr::get(format), codebook);
  Value codes = encoded.getCodes();
  using algebra::Scalar;
  auto halfOfByte = [&](int64_t i) {
    return algebra::Read(codes, {body.loop(0), body.loop(1) * 2 + i});
  };
  // bitsandbytes has the first of two codes in the high half of their byte.
  if (scheme.bits == 4)
    codes = body.map(bytes, {halfOfByte(0), halfOfByte(1)}, [](Scalar high, Scalar low) {
      return high.withoutSign() * 16 + low.withoutSign();
    });
  Value spoiled =
      body.sum({kRows, kRowValues}, {function.getArgument(1)}, [](Scalar x) { return x - x; });
  func::ReturnOp::create(body, ValueRange{codes, encoded.getScales(), spoiled});
}

class Encoder {
public:
  Encoder(const Scheme &scheme, fb::Element element)
      : compilation([&](ModuleOp module) { buildEncoder(module, scheme, element); }) {
    compilation.lower({.targets = {"cpu"}});
    model = std::make_unique<Model>(
        compilation.artifact,
        ModelOptions{
            .limits = {.context = kRowsAtOnce, .chunk = kRowsAtOnce, .outputRows = kRowsAtOnce}});
  }

  FeedOutputs encode(const std::string &values, int64_t rows) {
    Sequence sequence(*model);
    std::array feeds = {Feed{&sequence, rows, {values.data()}, rows}};
    return evaluate(*model, feeds, std::array<size_t, 3>{0, 1, 2})[0];
  }

private:
  Compilation compilation;
  std::unique_ptr<Model> model;
};

/// Encodes one matrix when the first of its tensors is written.
class Quantizer {
public:
  Quantizer(const Scheme &scheme, const Checkpoint &checkpoint)
      : scheme(scheme), checkpoint(checkpoint) {}

  void writeCodes(const std::string &name, OutputFile &file) { file.write(encoded(name).codes); }
  void writeScales(const std::string &name, OutputFile &file) { file.write(encoded(name).scales); }

private:
  struct Encoded {
    std::string name, codes, scales;
  };

  /// Visits the pieces of the matrix that the encoder's row `row` has: where each lies in the row
  /// and in the matrix, and its length. The rest of the row is zeros.
  void forPieces(const Shape &shape, int64_t row,
                 function_ref<void(int64_t, int64_t, int64_t)> visit) const {
    int64_t tile = scheme.tile, first = row * kRowValues,
            end = std::min(first + kRowValues, shape[0] * shape[1]);
    if (tile == 0)
      return visit(0, first, end - first);
    for (int64_t i = first; i < end; i += tile) {
      int64_t number = i / scheme.block, across = shape[1] / tile;
      visit(i - first,
            (number / across * tile + i / tile % tile) * shape[1] + number % across * tile, tile);
    }
  }

  const Encoded &encoded(const std::string &name) {
    if (last.name == name)
      return last;
    const StoredTensor &tensor = *checkpoint.find(name);
    const Shape &shape = tensor.type.shape;
    fb::Element element = findElement(tensor.type.dtype).value_or(fb::Element::F32);
    Encoder &encoder = encoders.try_emplace(element, scheme, element).first->second;
    std::string_view data = checkpoint.data(tensor);
    int64_t size = unitBytes(element), count = shape[0] * shape[1];
    int64_t rows = divideUp(count, kRowValues);
    last = {name, std::string(divideUp(count * scheme.bits, 8), 0), ""};
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      int64_t now = std::min(kRowsAtOnce, rows - first);
      std::string values(now * kRowValues * size, 0);
      for (int64_t i = 0; i < now; ++i)
        forPieces(shape, first + i, [&](int64_t inRow, int64_t inMatrix, int64_t length) {
          data.copy(&values[(i * kRowValues + inRow) * size], length * size, inMatrix * size);
        });
      FeedOutputs outputs = encoder.encode(values, now);
      if (outputs[2].find_first_not_of('\0') != std::string::npos)
        fail("tensor '{}' has values that are not finite, so it cannot be quantized", name);
      auto bytesOf = [&](int64_t codes) { return divideUp(codes * scheme.bits, 8); };
      for (int64_t i = 0; i < now; ++i)
        forPieces(shape, first + i, [&](int64_t inRow, int64_t inMatrix, int64_t length) {
          outputs[0].copy(&last.codes[bytesOf(inMatrix)], bytesOf(length),
                          bytesOf(i * kRowValues + inRow));
        });
      last.scales += outputs[1];
    }
    last.scales.resize(4 * divideUp(count, scheme.block));
    return last;
  }

  const Scheme &scheme;
  const Checkpoint &checkpoint;
  std::map<fb::Element, Encoder> encoders;
  Encoded last;
};

/// The matrices that the model multiplies by and that are usually quantized.
Matrices chooseMatrices(ModuleOp model, const std::string &origin) {
  Matrices matrices;
  for (const auto &weight : listWeights(model)) {
    const fb::SourceT &source = *weight->sources[0];
    if (weight->sources.size() > 1)
      fail("'{}' is quantized already: '{}' has scales", origin, sourceName(source, 0));
    if (StringRef module = source.name; source.shape.size() == 2 &&
                                        module.consume_back(".weight") &&
                                        models::isUsuallyQuantized(module))
      for (int slice = 0; slice < weight->slices; ++slice)
        matrices[sourceName(source, slice)] = source.shape;
  }
  return matrices;
}

/// The files beside the weights that a model needs, and its card and licence.
std::map<std::string, std::string> readSmallFiles(const fs::path &folder) {
  std::map<std::string, std::string> files;
  for (const fs::path &file : fs::directory_iterator(folder))
    if (std::string name = file.filename().string();
        fs::is_regular_file(file) && !name.ends_with(".index.json") &&
        (name.starts_with("LICENSE") ||
         llvm::is_contained({".json", ".jinja", ".txt", ".model", ".md", ".py"}, file.extension())))
      files[name] = readFile(file);
  return files;
}

} // namespace

void quantize(const QuantizeOptions &options) {
  if (fs::exists(options.output) &&
      !(fs::is_directory(options.output) && fs::is_empty(options.output)))
    fail("'{}' exists and is not an empty folder. Choose another.", options.output);
  Compilation source(InputOptions{options.model});
  if (source.artifact.gguf || source.artifact.config.empty())
    fail("'{}' cannot be quantized: give a folder of safetensors with its config", options.model);
  Matrices matrices = chooseMatrices(*source.module, options.model);
  Checkpoint checkpoint(source.artifact.weights_path);
  Scheme scheme(options.format, matrices);
  auto written = nlohmann::json::parse(
      models::withQuantization({source.artifact.config, "config.json"}, options.format));
  nlohmann::json &settings = written["quantization_config"];
  if (scheme.tile)
    settings["weight_block_size"] = {scheme.tile, scheme.tile};
  models::Config config(written.dump(), "config.json");

  Quantizer quantizer(scheme, checkpoint);
  std::vector<OutputTensor> tensors;
  std::set<std::string> left{"lm_head"};
  for (const auto &[name, tensor] :
       std::map(checkpoint.tensors().begin(), checkpoint.tensors().end())) {
    std::string module = name.substr(0, name.rfind('.'));
    const Shape &shape = tensor.type.shape;
    if (!matrices.contains(name)) {
      tensors.push_back(borrowTensor(name, tensor.type, checkpoint.data(tensor)));
      if (shape.size() == 2 && name.ends_with(".weight"))
        left.insert(module);
      continue;
    }
    // A file that is cut short is found before anything is written.
    checkpoint.data(tensor);
    for (const auto &[suffix, type] :
         models::quantizedTensors(config, module, shape[0], shape[1])) {
      if (suffix.ends_with("quant_map")) {
        tensors.push_back(borrowTensor(
            module + suffix, type,
            {reinterpret_cast<const char *>(scheme.codebook.data()), 4 * scheme.codebook.size()}));
      } else if (suffix.find(kQuantStateSuffix) != std::string::npos) {
        tensors.push_back(quantStateTensor(module + suffix, {shape[0], shape[1], scheme.block}, 0));
      } else {
        auto write = suffix == ".weight" ? &Quantizer::writeCodes : &Quantizer::writeScales;
        tensors.push_back(
            {module + suffix, type,
             tensorBytes(findElement(type.dtype).value_or(fb::Element::U8), type.shape),
             std::bind_front(write, &quantizer, name)});
      }
    }
  }
  settings[scheme.bits == 4 ? "llm_int8_skip_modules" : "modules_to_not_convert"] = left;
  WriterOptions writer{.files = readSmallFiles(source.artifact.weights_path)};
  writer.files["config.json"] = written.dump(2) + "\n";
  writeCheckpoint(options.output, std::move(tensors), writer);
}

} // namespace tenon::driver
