#include "compiler/backend/tiling/Buffers.h"

#include "compiler/backend/schedules/PackedWeight.h"
#include "compiler/import/Sources.h"

namespace tenon::backend {

Operation *Tables::declareWeight(OpBuilder &builder, StringRef name, WeightOp weight,
                                 const BufferUse &use) {
  auto table = plan::WeightOp::create(builder, weight.getLoc(), name, 1, 0, 0, FlatSymbolRefAttr());
  table.getSource().emplaceBlock().push_back(weight->clone());
  ShapedType type = weight.getType();
  if (use.kind == BufferUse::Plane) {
    table.setPlane(use.number);
    table.setSliceBytes(weight.getSourceTypes()
                            ? sourceBytes(weight, use.number)
                            : Storage(weight, symbols).planeBytes(use.number, type.getShape()));
    return table;
  }

  PackedWeight packed = PackedWeight::fromNumber(weight, use.number, symbols);
  auto &[kernel, blocks] =
      packers[{type, weight.getFormatAttr(), weight.getStoredAttr(), use.number}];
  if (!kernel) {
    Tiling tiling{target, symbols};
    auto [task, count] = packed.schedulePacking(tiling);
    task->finish();
    kernel = task->function.getSymNameAttr();
    blocks = count;
  }
  table.setSlices(weight.isSliced() ? type.getDimSize(0) : 1);
  table.setSliceBytes(packed.sliceBytes());
  table.setPack(kernel.getValue());
  table.setPackBlocks(blocks);
  return table;
}

StringAttr Tables::nameOf(const BufferUse &use) {
  Operation *source = cast<Value>(use.subject).getDefiningOp();
  auto [known, isNew] = names.try_emplace(
      {source->getAttrDictionary(), source->getResult(0).getType(), use.kind, use.number});
  if (!isNew)
    return known->second;
  OpBuilder builder(source->getContext());
  std::string name = "table" + std::to_string(names.size());
  auto weight = dyn_cast<WeightOp>(source);
  Operation *table = weight ? declareWeight(builder, name, weight, use)
                            : plan::ConstantOp::create(
                                  builder, source->getLoc(), name,
                                  cast<ElementsAttr>(cast<arith::ConstantOp>(source).getValue()));
  return known->second = symbols.insert(table);
}

Value Buffers::allocate(int64_t bytes, bool perRow) {
  int64_t rows = program.getMaxRowsAttr().getInt();
  return plan::AllocOp::create(builder, program.getLoc(), builder.getType<plan::BufferType>(),
                               perRow && rows ? bytes * rows : bytes, perRow && !rows,
                               IntegerAttr());
}

Value Buffers::bind(plan::Space space, StringRef name, int64_t plane) {
  Value &buffer = bound[{space, name, plane}];
  if (!buffer)
    buffer = plan::BindOp::create(builder, program.getLoc(), builder.getType<plan::BufferType>(),
                                  space, name, plane);
  return buffer;
}

Value Buffers::findTensor(Value tensor) {
  if (auto argument = dyn_cast<BlockArgument>(tensor)) {
    auto model = cast<func::FuncOp>(argument.getOwner()->getParentOp());
    return bind(plan::Space::Input,
                model.getArgAttrOfType<StringAttr>(argument.getArgNumber(), kNameAttr));
  }
  if (tensor.getDefiningOp<arith::ConstantOp>())
    return bind(plan::Space::Constant, tables.nameOf({BufferUse::Tensor, tensor}));
  // Its writer knows a result by the value inside the fused op, and so must its readers.
  if (auto fused = tensor.getDefiningOp<FusedOp>())
    tensor = fused.getBody().front().getTerminator()->getOperand(
        cast<OpResult>(tensor).getResultNumber());
  Value &buffer = tensors[tensor];
  if (!buffer)
    buffer = allocate(rowBytes(tensor), true);
  return buffer;
}

Value Buffers::find(const BufferUse &use) {
  switch (use.kind) {
  case BufferUse::Tensor:
    return findTensor(cast<Value>(use.subject));
  case BufferUse::Plane:
  case BufferUse::Packed:
    return bind(plan::Space::Weight, tables.nameOf(use));
  case BufferUse::Cache:
    return bind(plan::Space::Cache, cacheOf(cast<Value>(use.subject), symbols).getSymName(),
                use.number);
  case BufferUse::Staged: {
    CacheOp cache = cacheOf(cast<Value>(use.subject), symbols);
    Value &buffer = staged[{cache, use.number}];
    if (!buffer)
      buffer = allocate(
          Storage(cache, symbols).rowBytes(use.number, cache.getRow().getNumElements()), true);
    return buffer;
  }
  case BufferUse::Output: {
    auto output = cast<OutputOp>(cast<Operation *>(use.subject));
    return bind(plan::Space::Output,
                use.number ? output.getSampledAttr().getValue() : output.getName());
  }
  case BufferUse::Rows:
    return bind(plan::Space::Rows);
  case BufferUse::Sampling:
    return bind(plan::Space::Sampling);
  case BufferUse::Pages:
    return bind(plan::Space::Pages);
  case BufferUse::Slab:
    return bind(plan::Space::Slab);
  case BufferUse::Notes:
    return bind(plan::Space::Notes);
  case BufferUse::Signals:
    // Tasks that write the same plane cannot share a launch, so they take turns with the planes.
    return bind(plan::Space::Signals, "",
                use.number == 0 ? 0 : 1 + signalsGiven++ % (abi::kSignalPlanes - 1));
  case BufferUse::Temporary:
    break;
  }
  llvm_unreachable("a temporary belongs to one fused op");
}

} // namespace tenon::backend
