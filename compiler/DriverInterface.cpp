#include "compiler/DriverInterface.h"

#include "compiler/import/Pages.h"
#include "compiler/import/Sources.h"
#include "compiler/passes/Passes.h"
#include "runtime/Sizes.h"
#include "runtime/artifact/Tensors.h"

using namespace mlir;

namespace tenon::driver {
namespace {

std::unique_ptr<fb::PortT> describePort(StringRef name, Type type) {
  auto rows = cast<RankedTensorType>(type);
  auto port = std::make_unique<fb::PortT>();
  port->name = name.str();
  port->element = elementOf(rows.getElementType());
  port->shape = rows.getShape().drop_front().vec();
  return port;
}

void describePorts(func::FuncOp model, fb::ArtifactT &artifact) {
  for (unsigned i = 1; i < model.getNumArguments(); ++i)
    artifact.inputs.push_back(describePort(model.getArgAttrOfType<StringAttr>(i, kNameAttr),
                                           model.getArgumentTypes()[i]));
  for (auto function : model->getParentOfType<ModuleOp>().getOps<func::FuncOp>())
    for (unsigned i = 0; i < function.getNumResults(); ++i)
      artifact.outputs.push_back(describePort(
          function.getResultAttrOfType<StringAttr>(i, kNameAttr), function.getResultTypes()[i]));

  auto logits =
      llvm::find_if(artifact.outputs, [](const auto &port) { return port->name == kLogitsName; });
  if (logits == artifact.outputs.end())
    return;
  if (llvm::any_of(artifact.inputs, [](const auto &port) { return port->name == "tokens"; }))
    artifact.vocabulary = int32_t((*logits)->shape.front());
  Type tokens =
      RankedTensorType::get(ShapedType::kDynamic, IntegerType::get(model.getContext(), 32));
  artifact.outputs.push_back(describePort(kSampledName, tokens));
}

std::unique_ptr<fb::CacheT> describeCache(CacheOp op, const SymbolTable &symbols) {
  auto cache = std::make_unique<fb::CacheT>();
  cache->name = op.getSymName().str();
  cache->owner = op.getOwner().str();
  for (StringRef reader : op.getReaders().getAsValueRange<StringAttr>())
    cache->readers.push_back(reader.str());
  cache->window = int32_t(op.getWindow());
  cache->capacity = int32_t(op.getCapacity());
  if (std::optional<StringRef> space = op.getSpace())
    cache->ratio =
        int32_t(std::min<uint64_t>(symbols.lookup<RowSpaceOp>(*space).getRatio(), INT32_MAX));

  RankedTensorType row = op.getRow();
  auto addPlane = [&](Type element, int64_t block) {
    cache->planes.push_back(
        divideUp(row.getNumElements() / block * element.getIntOrFloatBitWidth(), 8));
  };
  if (std::optional<StringRef> format = op.getFormat()) {
    cache->format = format->str();
    for (PlaneAttr plane : symbols.lookup<FormatOp>(*format).getPlanes().getAsRange<PlaneAttr>())
      addPlane(plane.getElementType(), plane.getColumns());
  } else {
    llvm::raw_string_ostream(cache->format) << row.getElementType();
    addPlane(row.getElementType(), 1);
  }
  return cache;
}

void describeCaches(func::FuncOp model, fb::ArtifactT &artifact) {
  auto module = model->getParentOfType<ModuleOp>();
  SymbolTable symbols(module);
  for (CacheOp cache : module.getOps<CacheOp>())
    artifact.caches.push_back(describeCache(cache, symbols));
  artifact.page_tokens = int32_t(pageTokensOf(module));
}

} // namespace

void describeInterface(func::FuncOp model, fb::ArtifactT &artifact) {
  describePorts(model, artifact);
  describeCaches(model, artifact);
  if (auto tokens = model->getParentOp()->getAttrOfType<IntegerAttr>(kMaxContextAttr))
    artifact.max_context = int32_t(tokens.getInt());
  if (auto ids = model->getParentOp()->getAttrOfType<DenseI32ArrayAttr>(kEndTokensAttr))
    artifact.end_tokens = ids.asArrayRef().vec();
}

} // namespace tenon::driver
