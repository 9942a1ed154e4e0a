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

#include <llvm/Support/Endian.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <set>

namespace fs = std::filesystem;
using namespace mlir;
using namespace tenon::shapes;

namespace tenon::driver {
namespace {

constexpr int64_t kFp8Tile = 128, kRowValues = kFp8Tile * kFp8Tile, kRowsAtOnce = 256;

struct Scheme {
  explicit Scheme(const std::string &format)
      : tiled(format == "fp8"), bits(format == "nf4" ? 4 : 8),
        block(tiled       ? kRowValues
              : bits == 4 ? models::kCodebookBlock
                          : models::kByteCodebookBlock),
        codebook(tiled ? std::vector<float>()
                       : models::standardCodebook(bits == 4 ? "nf4" : "dynamic")) {}

  /// Whether a block is a square tile, and not a piece of the flattened matrix.
  bool tiled;
  int64_t bits, block;
  std::vector<float> codebook;
};

/// A program from rows of values to their codes, a byte each, and their blocks' scales.
void buildEncoder(ModuleOp module, const Scheme &scheme, fb::Element element) {
  MLIRContext *context = module.getContext();
  FormatOp format =
      models::declare(module, scheme.tiled ? models::fp8Encoder(context, scheme.block)
                                           : models::codebookFormat(context, scheme.bits,
                                                                    scheme.block, 0, kRowValues));
  auto b = OpBuilder::atBlockEnd(module.getBody());
  auto rows = [](int64_t width, Type type) { return RankedTensorType::get({kRows, width}, type); };
  Type code = format.getPlane(0).getElementType();
  Type bytes = rows(kRowValues, scheme.tiled ? code : b.getI8Type());
  Type scales = rows(kRowValues / scheme.block, b.getF32Type());
  auto function = func::FuncOp::create(
      b, module.getLoc(), "encode",
      b.getFunctionType({b.getType<StepType>(0), rows(kRowValues, typeFor(element, context))},
                        {bytes, scales}));
  function.addEntryBlock();
  function.setArgAttr(1, kNameAttr, b.getStringAttr("values"));
  function.setResultAttr(0, kNameAttr, b.getStringAttr("codes"));
  function.setResultAttr(1, kNameAttr, b.getStringAttr("scales"));
  algebra::Algebra body(function);
  Value codebook = scheme.tiled ? Value()
                                : body.constant<float>(std::ssize(scheme.codebook), b.getF32Type(),
                                                       scheme.codebook);
  auto encoded = QuantizeOp::create(body, rows(kRowValues, code), scales, function.getArgument(1),
                                    SymbolRefAttr::get(format), codebook);
  Value codes = encoded.getCodes();
  if (scheme.bits < 8)
    codes = body.map(bytes, {codes}, [](algebra::Scalar x) { return x.withoutSign(); });
  func::ReturnOp::create(body, ValueRange{codes, encoded.getScales()});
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

  /// The codes and the scales.
  FeedOutputs encode(const std::string &values, int64_t rows) {
    Sequence sequence(*model);
    std::array feeds = {Feed{&sequence, rows, {values.data()}, rows}};
    return evaluate(*model, feeds, std::array<size_t, 2>{0, 1})[0];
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
    if (!scheme.tiled)
      return visit(0, row * kRowValues,
                   std::min(kRowValues, shape[0] * shape[1] - row * kRowValues));
    int64_t across = divideUp(shape[1], kFp8Tile), top = row / across * kFp8Tile,
            left = row % across * kFp8Tile;
    for (int64_t i = 0; i < std::min(kFp8Tile, shape[0] - top); ++i)
      visit(i * kFp8Tile, (top + i) * shape[1] + left, std::min(kFp8Tile, shape[1] - left));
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
    int64_t rows = scheme.tiled ? divideUp(shape[0], kFp8Tile) * divideUp(shape[1], kFp8Tile)
                                : divideUp(count, kRowValues);
    last = {name, std::string(roundUp(count, 2), 0), ""};
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      int64_t now = std::min(kRowsAtOnce, rows - first);
      std::string values(now * kRowValues * size, 0);
      for (int64_t i = 0; i < now; ++i)
        forPieces(shape, first + i, [&](int64_t inRow, int64_t inMatrix, int64_t length) {
          data.copy(&values[(i * kRowValues + inRow) * size], length * size, inMatrix * size);
        });
      FeedOutputs outputs = encoder.encode(values, now);
      for (int64_t i = 0; i < now; ++i)
        forPieces(shape, first + i, [&](int64_t inRow, int64_t inMatrix, int64_t length) {
          outputs[0].copy(&last.codes[inMatrix], length, i * kRowValues + inRow);
        });
      last.scales += outputs[1];
    }
    last.scales.resize(4 * (scheme.tiled ? rows : divideUp(count, scheme.block)));
    checkFinite(last);
    // bitsandbytes has the first of two codes in the high half of their byte.
    for (int64_t i = 0; scheme.bits == 4 && 2 * i < count; ++i)
      last.codes[i] = static_cast<char>(last.codes[2 * i] << 4 | last.codes[2 * i + 1]);
    last.codes.resize(divideUp(count * scheme.bits, 8));
    return last;
  }

  static void checkFinite(const Encoded &matrix) {
    for (size_t i = 0; i < matrix.scales.size(); i += sizeof(float))
      if (!std::isfinite(
              llvm::support::endian::read<float>(&matrix.scales[i], llvm::endianness::native)))
        fail("tensor '{}' has values that are not finite, so it cannot be quantized", matrix.name);
  }

  const Scheme &scheme;
  const Checkpoint &checkpoint;
  std::map<fb::Element, Encoder> encoders;
  Encoded last;
};

/// The names of the matrices that the model multiplies by and that are usually quantized.
std::set<std::string> chooseMatrices(ModuleOp model, const std::string &origin) {
  std::set<std::string> names;
  for (const auto &weight : listWeights(model)) {
    const fb::SourceT &source = *weight->sources[0];
    if (weight->sources.size() > 1)
      fail("'{}' is quantized already: '{}' has scales", origin, sourceName(source, 0));
    if (StringRef module = source.name; source.shape.size() == 2 &&
                                        module.consume_back(".weight") &&
                                        models::isUsuallyQuantized(module))
      for (int slice = 0; slice < weight->slices; ++slice)
        names.insert(sourceName(source, slice));
  }
  return names;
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
  std::set<std::string> matrices = chooseMatrices(*source.module, options.model);
  Checkpoint checkpoint(source.artifact.weights_path);
  std::string text =
      models::withQuantization({source.artifact.config, "config.json"}, options.format);
  models::Config config(text, "config.json");

  Scheme scheme(options.format);
  Quantizer quantizer(scheme, checkpoint);
  std::vector<OutputTensor> tensors;
  std::set<std::string> left{"lm_head"};
  for (const auto &[name, tensor] :
       std::map(checkpoint.tensors().begin(), checkpoint.tensors().end())) {
    std::string module = name.substr(0, name.rfind('.'));
    const Shape &shape = tensor.type.shape;
    if (!matrices.contains(name)) {
      tensors.push_back(borrowTensor(name, tensor.type, checkpoint.data(tensor)));
      if (shape.size() == 2)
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
  nlohmann::json written = config.asJson();
  written["quantization_config"]
         [scheme.bits == 4 ? "llm_int8_skip_modules" : "modules_to_not_convert"] = left;
  WriterOptions writer{.files = readSmallFiles(source.artifact.weights_path)};
  writer.files["config.json"] = written.dump(2) + "\n";
  writeCheckpoint(options.output, std::move(tensors), writer);
}

} // namespace tenon::driver
