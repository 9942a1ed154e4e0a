#include "compiler/backend/tiling/Costs.h"

#include "compiler/backend/tiling/Storage.h"
#include "runtime/artifact/Artifact_generated.h"

#include <llvm/ADT/TypeSwitch.h>

namespace tenon::backend {
namespace {

using fb::Measure;
using fb::Per;

/// As in `fb::Cost`.
struct Extent {
  int64_t ratio = 1, limit = 1, picks = 1;
};

WeightOp weightBehind(Value value) {
  while (isView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value.getDefiningOp<WeightOp>();
}

class Accountant {
public:
  explicit Accountant(Tiling &tiling) : tiling(tiling), symbols(tiling.symbols) {}

  void addOp(Operation *op);
  void addBuffers(const Task &task);

  DenseMap<const Task *, SmallVector<Attribute>> costs;

private:
  void add(const Task &task, Measure measure, Per per, int64_t amount, Extent extent = {}) {
    auto narrow = [](int64_t value) { return std::min<int64_t>(value, INT32_MAX); };
    costs[&task].push_back(DenseI64ArrayAttr::get(
        task.ops.getContext(), {static_cast<int64_t>(measure), static_cast<int64_t>(per), amount,
                                narrow(extent.ratio), narrow(extent.limit), narrow(extent.picks)}));
  }

  /// The last task that reads what `matches`, or else the last of all.
  const Task &reader(function_ref<bool(const BufferUse &, Value)> matches) const {
    for (const Task &task : llvm::reverse(tiling.tasks))
      for (const BufferUse &use : task.buffers)
        if (auto value = dyn_cast_if_present<Value>(use.subject);
            value && !use.written && matches(use, value))
          return task;
    return tiling.tasks.back();
  }
  const Task &readerOf(Value wanted) const {
    return reader([&](const BufferUse &, Value value) { return value == wanted; });
  }

  void addWeight(WeightOp weight, int64_t slices, int64_t picks);
  Extent addView(Value view, Value selection = {});
  void addAttention(Value query, ValueRange keys, ValueRange values);

  Tiling &tiling;
  const SymbolTable &symbols;
  DenseSet<Value> counted;
};

void Accountant::addWeight(WeightOp weight, int64_t slices, int64_t picks) {
  if (!weight || !counted.insert(weight).second)
    return;
  Storage storage(weight, symbols);
  int64_t bytes = 0;
  for (size_t plane = 0; plane < storage.planes.size(); ++plane)
    bytes += storage.planeBytes(plane, weight.getType().getShape());
  add(readerOf(weight), Measure::WeightBytes, Per::Slice, bytes / slices, {1, slices, picks});
}

/// Returns the entries that a row sees.
Extent Accountant::addView(Value view, Value selection) {
  CacheOp cache = cacheOf(view, symbols);
  Extent extent = {.limit = static_cast<int64_t>(cache.getWindow())};
  if (!cache.isRing())
    extent = {ratioOf(cache.getSpaceAttr(), symbols), INT32_MAX};
  if (auto select = view.getDefiningOp<SelectOp>())
    selection = select.getSelection();
  if (selection)
    extent.limit = extent.picks =
        widthOf(selection) * cast<SelectionType>(selection.getType()).getBlock();
  if (!counted.insert(view).second)
    return extent;

  Storage storage(cache, symbols);
  int64_t bytes = 0;
  for (size_t plane = 0; plane < storage.planes.size(); ++plane)
    bytes += storage.rowBytes(plane, cache.getRow().getNumElements());
  const Task &task = reader([&](const BufferUse &use, Value value) {
    return use.kind == BufferUse::Cache && value.getType() == view.getType();
  });
  add(task, Measure::CacheBytes, Per::Entry, bytes, extent);
  return extent;
}

void Accountant::addAttention(Value query, ValueRange keys, ValueRange values) {
  for (auto [key, value] : llvm::zip_equal(keys, values)) {
    addView(key);
    add(readerOf(storedAs(query)), Measure::Flops, Per::Pair, 4 * widthOf(query), addView(value));
  }
}

void Accountant::addOp(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ContractOp contraction) {
        WeightOp weight = weightBehind(contraction.getWeight());
        ArrayRef<int64_t> shape = contraction.getWeight().getType().getShape();
        Value routes = contraction.getRoutes();
        addWeight(weight, routes ? shape.front() : 1, routes ? widthOf(routes) : 1);
        add(readerOf(weight), Measure::Flops, Per::Row, 2 * widthOf(contraction) * shape.back());
      })
      .Case([&](GatherOp gather) {
        addWeight(weightBehind(gather.getTable()), gather.getTable().getType().getDimSize(0),
                  widthOf(gather.getIndices()));
      })
      .Case<AttentionOp, PartialAttentionOp>([&](auto attention) {
        addAttention(attention.getQuery(), attention.getKeys(), attention.getValues());
      })
      .Case([&](IndexScoresOp scores) {
        add(readerOf(storedAs(scores.getQuery())), Measure::Flops, Per::Pair,
            2 * widthOf(scores.getQuery()), addView(scores.getKeys(), scores.getCandidates()));
      })
      .Case([&](HistoryOp history) { addView(history.getView()); });
  if (!isView(op))
    for (Value operand : op->getOperands())
      addWeight(weightBehind(operand), 1, 1);
}

/// A schedule's temporaries are its own doing, so they do not count.
void Accountant::addBuffers(const Task &task) {
  for (const BufferUse &use : task.buffers) {
    auto value = dyn_cast_if_present<Value>(use.subject);
    if (use.kind == BufferUse::Tensor && !value.getDefiningOp<arith::ConstantOp>()) {
      add(task, Measure::OtherBytes, Per::Row, rowBytes(value));
    } else if (use.kind == BufferUse::Output && use.number == 0) {
      add(task, Measure::OtherBytes, Per::Row,
          rowBytes(cast<OutputOp>(cast<Operation *>(use.subject)).getRows()));
    } else if (use.kind == BufferUse::Slab && tiling.slab) {
      add(task, Measure::OtherBytes, Per::Pair, tiling.slab->entryBytes,
          {tiling.slab->ratio, tiling.slab->maxEntries});
    } else if (use.written && (use.kind == BufferUse::Cache || use.kind == BufferUse::Staged)) {
      CacheOp cache = cacheOf(value, symbols);
      add(task, Measure::OtherBytes, Per::Row,
          Storage(cache, symbols).rowBytes(use.number, cache.getRow().getNumElements()) /
              (cache.isRing() ? 1 : ratioOf(cache.getSpaceAttr(), symbols)));
    }
  }
}

} // namespace

void describeCosts(FusedOp fused, Tiling &tiling) {
  if (tiling.tasks.empty())
    return;
  Accountant accountant(tiling);
  for (Operation &op : fused.getBody().front().without_terminator())
    accountant.addOp(&op);
  for (Task &task : tiling.tasks) {
    accountant.addBuffers(task);
    task.function->setAttr(plan::kCostsAttr, task.ops.getArrayAttr(accountant.costs[&task]));
  }
}

} // namespace tenon::backend
