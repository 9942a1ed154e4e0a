#include "compiler/import/ModelBuilder.h"

#include <llvm/Support/SaveAndRestore.h>

using namespace mlir;
using namespace tenon::shapes;

namespace tenon::models {

static func::FuncOp startModel(ModuleOp module, int64_t draftRows) {
  auto b = OpBuilder::atBlockEnd(module.getBody());
  FunctionType type = b.getFunctionType(
      {b.getType<StepType>(draftRows), RankedTensorType::get(kRows, b.getI32Type())}, {});
  StringRef name = draftRows > 0 ? "draft" : "model";
  auto model = func::FuncOp::create(b, NameLoc::get(b.getStringAttr(name)), name, type);
  if (draftRows > 0)
    model->setAttr(kDraftAttr, b.getUnitAttr());
  model.addEntryBlock();
  model.setArgAttr(1, kNameAttr, b.getStringAttr("tokens"));
  return model;
}

ModelBuilder::ModelBuilder(Import &source, int64_t draftRows)
    : ModelBuilder(source, startModel(source.module, draftRows)) {}

ModelBuilder::ModelBuilder(Import &source, func::FuncOp model)
    : Algebra(model), source(source), bf16(getBF16Type()), f32(getF32Type()), i32(getI32Type()),
      releasedType(bf16), tokens(model.getArgument(1)), model(model) {
  positions = make<PositionsOp>(tokens.getType(), model.getArgument(0));
}

void ModelBuilder::layer(const std::string &name, function_ref<void()> body) {
  llvm::SaveAndRestore outer(currentLayer, name);
  Location before = getLoc();
  setLoc(NameLoc::get(getStringAttr(name)));
  auto op = LayerOp::create(*this, TypeRange(), name);
  setInsertionPointToStart(&op.getBody().emplaceBlock());
  body();
  setInsertionPointAfter(op);
  setLoc(before);
}

Value ModelBuilder::tap(StringRef name, Value value) {
  if (!source.taps || model->hasAttr(kDraftAttr))
    return value;
  Value shown;
  if (auto selection = dyn_cast<SelectionType>(value.getType()))
    shown = make<ToTensorOp>(tensorOf({kRows, selection.getCount()}, i32), value);
  else
    shown = convert(value, algebra::widen(elementTypeOf(value)));
  output(qualified(name), shown);
  return value;
}

/// Gives a layer a result for each of its values that is used after it.
static void yieldWhatEscapes(LayerOp layer) {
  auto isOutside = [&](OpOperand &use) { return !layer->isAncestor(use.getOwner()); };
  SmallVector<Value> escaping;
  for (Operation &op : layer.getOps())
    for (Value value : op.getResults())
      if (llvm::any_of(value.getUses(), isOutside))
        escaping.push_back(value);

  ImplicitLocOpBuilder b(layer.getLoc(), layer);
  auto complete = LayerOp::create(b, ValueRange(escaping).getTypes(), layer.getName());
  for (auto [value, result] : llvm::zip_equal(escaping, complete.getResults()))
    value.replaceUsesWithIf(result, isOutside);
  complete.getBody().takeBody(layer.getBody());
  b.setInsertionPointToEnd(&complete.getBody().front());
  YieldOp::create(b, escaping);
  layer.erase();
}

void ModelBuilder::finish(Value logits, int64_t maxContext) {
  source.module->setAttr(kMaxContextAttr, getI64IntegerAttr(maxContext));
  outputs.insert(outputs.begin(), {"logits", logits});
  finish();
}

void ModelBuilder::finish() {
  auto results = llvm::to_vector(llvm::make_second_range(outputs));
  func::ReturnOp::create(*this, results);
  model.setFunctionType(getFunctionType(model.getArgumentTypes(), ValueRange(results).getTypes()));
  model.setAllResultAttrs(llvm::map_to_vector(llvm::make_first_range(outputs), [&](StringRef name) {
    return getDictionaryAttr(getNamedAttr(kNameAttr, getStringAttr(name)));
  }));
  for (LayerOp layer : llvm::make_early_inc_range(model.getOps<LayerOp>()))
    yieldWhatEscapes(layer);
}

Value ModelBuilder::gather(Value table, Value indices) {
  Type type = typeOf(table).clone(join(shapeOf(indices), shapeOf(table).drop_front()));
  return GatherOp::create(*this, table.getLoc(), type, table, indices);
}

Value ModelBuilder::contract(Value x, Value matrix, Type element) {
  return ContractOp::create(*this, matrix.getLoc(), tensorOf({kRows, shapeOf(matrix)[0]}, element),
                            x, matrix, Value());
}

Value ModelBuilder::linear(Value x, const Name &name, int64_t outputs, Type element, double gain) {
  int64_t inputs = widthOf(x);
  return contract(
      x, weight(name["weight"], {outputs, inputs}, {0, deviationFor(inputs, gain)}, bf16), element);
}

Value ModelBuilder::rmsNorm(Value x, const Name &name, double epsilon, double offset) {
  Value scale = weight(name["weight"], widthOf(x), {1 - offset, 0.1}, bf16);
  return RmsNormOp::create(*this, scale.getLoc(), x.getType(), x, scale, real(epsilon),
                           real(offset));
}

Value ModelBuilder::rmsNorm(Value x, double epsilon) {
  Value ones = constant<float>(widthOf(x), f32, std::vector<float>(widthOf(x), 1));
  return make<RmsNormOp>(x.getType(), x, ones, real(epsilon), real(0));
}

Value ModelBuilder::rope(Value x, const Rotary &rotary, Value at, bool inverse) {
  Value frequencies = constant<float>(std::ssize(rotary.frequencies), f32, rotary.frequencies);
  Value divisors =
      rotary.divided ? weight(kRopeDivisors, widthOf(frequencies), {1, 0}, f32) : Value();
  return make<RopeOp>(x.getType(), x, at, frequencies, divisors, rotary.from,
                      APFloat(rotary.magnitude), rotary.adjacent, inverse);
}

Value ModelBuilder::quantize(Value x, StringRef format) {
  FormatOp planes = useFormat(format);
  FlatSymbolRefAttr name = SymbolRefAttr::get(planes);
  auto packed = make<QuantizeOp>(typeOf(x).clone(planes.getPlane(0).getElementType()),
                                 tensorOf(withLast(x, widthOf(x) / planes.getBlockSize()),
                                          planes.getPlane(1).getElementType()),
                                 x, name, Value());
  return DequantizeOp::create(*this, packed.getLoc(), x.getType(), packed.getCodes(),
                              packed.getScales(), name, Value());
}

Value ModelBuilder::gated(Activation activation, Value gate, Value up, FloatAttr limit) {
  return make<GatedActivationOp>(gate.getType(), activation, gate, up, Value(), limit);
}

Value ModelBuilder::attend(Value query, ValueRange keys, ValueRange values, double scale,
                           Value sink) {
  return make<AttentionOp>(query.getType(), query, keys, values, sink, real(scale));
}

} // namespace tenon::models
