// Tells a matrix's format from the tensors beside it, since any quantizer leaves some alone.
#include "compiler/import/Formats.h"
#include "compiler/import/Quantization.h"
#include "compiler/import/Sources.h"
#include "compiler/import/StoredWeight.h"
#include "runtime/Sizes.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/QuantState.h"

using namespace mlir;

namespace tenon::models {
namespace {

using enum fb::Element;

/// Integers with this deviation have even bits.
constexpr Moments kEvenBits{0, 1e9};

class Matrix {
public:
  /// `shape` has an axis for the slices only if they are stacked in one tensor.
  Matrix(const Import &source, std::string module, Shape shape, double deviation)
      : source(source), context(ModuleOp(source.module).getContext()), module(std::move(module)),
        shape(std::move(shape)), rows(this->shape.end()[-2]), columns(this->shape.back()),
        deviation(deviation) {
    if (!source.checkpoint)
      planned = quantizedTensors(source.config, firstSlice(this->module), rows, columns);
  }

  /// Nothing if it is not quantized.
  std::optional<StoredWeight> recognize() {
    for (const char *suffix : {".weight_g_idx", ".pre_quant_scale", ".biases", ".SCB", ".qweight"})
      if (find(suffix))
        refuse(suffix, "no supported format has such a tensor");
    std::string codes = firstOf({".weight_packed", ".weight"});
    std::string scales = firstOf({".weight_scale", ".weight_scale_inv", ".scale", ".scales"});
    if (codes.empty() || (scales.empty() && !find(".weight.quant_map")))
      return std::nullopt;
    if (scales.empty())
      addCodebook();
    else if (elementAt(codes) == F8E4M3)
      addFp8(codes, scales);
    else if (elementAt(codes) == I32)
      addInt4(codes, scales);
    else if (llvm::is_contained({U8, I8, U32}, elementAt(codes)))
      addFp4(codes, scales);
    else
      refuse(codes, "no supported format has such codes beside its scales");
    return std::move(result);
  }

private:
  const StoredType *find(const std::string &suffix) const {
    if (!source.checkpoint)
      return planned.contains(suffix) ? &planned.at(suffix) : nullptr;
    const StoredTensor *tensor = source.checkpoint->find(firstSlice(module) + suffix);
    return tensor ? &tensor->type : nullptr;
  }
  std::string firstOf(std::initializer_list<std::string> suffixes) const {
    const auto *found = llvm::find_if(suffixes, [&](const auto &suffix) { return find(suffix); });
    return found == suffixes.end() ? "" : *found;
  }
  [[noreturn]] void refuse(const std::string &suffix, std::string_view rule) const {
    fail("tensor '{}{}' in '{}' is {}, but {}", firstSlice(module), suffix,
         source.artifact.weights_path, find(suffix) ? find(suffix)->describe() : "missing", rule);
  }
  fb::Element elementAt(const std::string &suffix) const {
    std::optional<fb::Element> element =
        find(suffix) ? findElement(find(suffix)->dtype) : std::nullopt;
    if (!element)
      refuse(suffix, "the format needs one of a type that Tenon reads");
    return *element;
  }
  int64_t countAt(const std::string &suffix) const {
    fb::Element element = elementAt(suffix);
    int64_t count = tensorBytes(element, find(suffix)->shape) / unitBytes(element);
    if (count == 0)
      refuse(suffix, "it must not be empty");
    return count;
  }

  void add(const std::string &suffix, fb::Element element, Shape extents, Moments moments) {
    result.tensors.push_back({module + suffix, element, std::move(extents), moments});
  }
  void addAsItIs(const std::string &suffix, Moments moments) {
    countAt(suffix);
    add(suffix, elementAt(suffix), find(suffix)->shape, moments);
  }
  /// The shape with `perElement` columns in each element.
  Shape narrowed(const std::string &suffix, int64_t perElement) const {
    if (columns % perElement != 0)
      refuse(suffix, std::format("rows of {} values cannot be cut into {}s", columns, perElement));
    Shape extents = shape;
    extents.back() /= perElement;
    return extents;
  }

  /// How many of `extent` rows or columns each of `count` scales covers.
  int64_t coverage(const std::string &suffix, int64_t extent, int64_t count) const {
    for (int64_t size : declaredBlockSizes(source.config))
      if (count > 1 && divideUp(extent, size) == count)
        return size;
    if (extent % count != 0)
      refuse(suffix, std::format("that fits no blocks of a {} by {} matrix", rows, columns));
    return extent / count;
  }

  /// Adds scales of about `size`.
  Plane addScales(const std::string &suffix, double size, bool anySign = false) {
    fb::Element element = elementAt(suffix);
    if (!isPlainFloat(element) && element != F8E8M0)
      refuse(suffix, "scales must be floats");
    addAsItIs(suffix, anySign ? Moments{0, size} : Moments{size, size / 4});
    Shape counts = find(suffix)->shape;
    counts.resize(std::max<size_t>(counts.size(), 2), 1);
    return {typeFor(element, context), coverage(suffix, rows, counts.end()[-2]),
            coverage(suffix, columns, counts.back())};
  }

  void addFp8(const std::string &codes, const std::string &scales) {
    double scale = powerAbove(deviation / 150);
    add(codes, F8E4M3, shape, {0, deviation / scale});
    result.format = scaledFloats(typeFor(F8E4M3, context), addScales(scales, scale));
  }

  void addInt4(const std::string &codes, const std::string &scales) {
    add(codes, I32, narrowed(codes, 8), kEvenBits);
    // The codes' mean is not zero, so the scales' must be.
    constexpr const char *kZeros = ".weight_zero_point";
    Plane plane = addScales(scales, deviation / (find(kZeros) ? 6.5 : 4.6), /*anySign=*/true);
    if (find(kZeros) && (plane.rows != 1 || shape.size() > 2))
      refuse(kZeros, "only rows may have zero points");
    if (find(kZeros))
      add(kZeros, I32, {divideUp(rows, 8), narrowed(kZeros, plane.columns).back()}, kEvenBits);
    result.format = int4(plane, find(kZeros));
  }

  void addFp4(const std::string &codes, const std::string &scales) {
    constexpr double kSpread = 2.9;
    fb::Element element = elementAt(codes), scaleElement = elementAt(scales);
    if (element == I8)
      add(codes, F4E2M1, shape, {0, kSpread});
    else
      add(codes, element, narrowed(codes, int64_t{2} * unitBytes(element)), kEvenBits);
    // Scales that are stored as plain bytes are told apart by how many there are.
    bool fine = scaleElement == F8E4M3 ||
                (scaleElement == U8 && 16 * countAt(scales) == llvm::product_of(shape));
    std::string all = fine ? firstOf({".weight_global_scale", ".weight_scale_2"}) : "";
    double size = powerAbove(deviation / kSpread / 1.4), scale = all.empty() ? size : 1;
    Moments bytes{fine ? std::max(56 + 8 * std::log2(scale), 4.0) : 127 + std::log2(scale), 0.4};
    fb::Element meant = fine ? F8E4M3 : F8E8M0;
    add(scales, scaleElement == U8 ? U8 : meant, narrowed(scales, fine ? 16 : 32),
        scaleElement == U8 ? bytes : Moments{scale, scale / 4});
    if (all.empty()) {
      result.format =
          scaledFloats(typeFor(F4E2M1, context), {typeFor(meant, context), 1, fine ? 16 : 32});
      return;
    }
    if (elementAt(all) != F32 || countAt(all) != 1)
      refuse(all, "it must be one float32");
    bool divides = all == ".weight_global_scale";
    addAsItIs(all, {divides ? 1 / size : size, 0});
    result.format = nvfp4(context, divides);
  }

  /// The least power of two, from `least` on, that cuts `count` things into as many blocks as the
  /// tensor has elements.
  int64_t blockSize(const std::string &suffix, int64_t count, int64_t least) const {
    for (int64_t size = least; size <= kWidths.most; size *= 2)
      if (divideUp(count, size) == countAt(suffix))
        return size;
    refuse(suffix, std::format("that fits no blocks of {} values", count));
  }

  void addCodebook() {
    constexpr const char *kMap = ".weight.quant_map", *kScales = ".weight.absmax",
                         *kOuter = ".weight.nested_absmax";
    int64_t values = llvm::product_of(shape), bits = countAt(kMap) == 16 ? 4 : 8;
    addAsItIs(".weight", kEvenBits);
    if (countAt(".weight") != divideUp(values * bits, int64_t{8} * unitBytes(elementAt(".weight"))))
      refuse(".weight", std::format("the model needs {} codes of {} bits", values, bits));
    if (elementAt(".weight") != U8)
      result.tensors.back().moments = {0, 1};
    int64_t block = blockSize(kScales, values, 32), blocks = countAt(kScales);
    int64_t nested = bits == 4 && find(kOuter) ? kNestedBlock : 0;
    // The entries' mean is not zero, so the scales' must be.
    double size = deviation / 0.5;
    add(kScales, nested ? U8 : F32, {blocks}, nested ? kEvenBits : Moments{0, size});
    if (nested) {
      add(kOuter, F32, {divideUp(blocks, nested)}, {size, size / 4});
      add(".weight.nested_quant_map", F32, {256}, {0, 1});
    }
    std::string kind = "dynamic", state = std::format(".weight{}", kQuantStateSuffix);
    if (bits == 4) {
      kind = find(state + "fp4") ? "fp4" : "nf4";
      add(state + kind, QuantState, {rows, columns, block}, {nested ? size / 16 : 0, 0});
      if (nested)
        result.tensors.back().shape.push_back(nested);
    }
    add(kMap, F32, {int64_t{1} << bits}, {0, 0});
    result.tensors.back().values = standardCodebook(kind);
    result.format = codebookFormat(context, bits, block, nested, columns);
  }

  static double powerAbove(double x) { return std::exp2(std::ceil(std::log2(x))); }

  const Import &source;
  MLIRContext *context;
  std::string module;
  Shape shape;
  int64_t rows, columns;
  double deviation;
  Suffixes planned;
  StoredWeight result;
};

} // namespace

StoredWeight findInSafetensors(const Import &source, const StoredWeight::Tensor &wanted) {
  auto find = [&](const std::string &name) {
    return source.checkpoint ? source.checkpoint->find(firstSlice(name)) : nullptr;
  };
  StoredWeight::Tensor plain = wanted;
  constexpr StringLiteral kExperts = "experts.{}";
  if (size_t at = plain.name.find(kExperts); at != std::string::npos) {
    // MLX stacks the experts.
    std::string stacked = std::string(plain.name).replace(at, kExperts.size(), "switch_mlp");
    if (find(stacked))
      plain.name = stacked;
    else
      plain.shape.erase(plain.shape.begin());
  }
  if (StringRef module = plain.name; plain.shape.size() >= 2 && module.consume_back(".weight"))
    if (auto found = Matrix(source, module.str(), plain.shape, plain.moments.deviation).recognize())
      return *found;
  if (const StoredTensor *tensor = find(plain.name))
    if (std::optional<fb::Element> element = findElement(tensor->type.dtype);
        element && (isPlainFloat(plain.element) ? isPlainFloat(element) : element == I32))
      plain.element = *element;
  return {{plain}};
}

} // namespace tenon::models
