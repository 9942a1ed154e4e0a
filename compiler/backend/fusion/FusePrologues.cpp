#include "compiler/backend/Passes.h"
#include "compiler/backend/Rows.h"

#include <mlir/IR/IRMapping.h>

namespace tenon::backend {
#define GEN_PASS_DEF_FUSEPROLOGUESPASS
#include "compiler/backend/Passes.h.inc"

namespace {

/// Every block reads this much from L2 and visits this many points in less than a launch takes.
constexpr int64_t kMostBytes = 48L * 1024, kMostWork = 96L * 1024, kMostOps = 24;

/// The ops of `producer` that lead to `value`, in order, if they are cheap enough to repeat.
std::optional<SetVector<Operation *>> cheapSlice(FusedOp producer, Value value) {
  SetVector<Operation *> slice;
  DenseSet<Value> read;
  int64_t bytes = 0, work = 0;
  bool hasAnchor = false;
  std::function<void(Value)> visit = [&](Value next) {
    if (!read.insert(next).second)
      return;
    Operation *op = next.getDefiningOp();
    if (next.getParentRegion() != &producer.getBody() || isa<HistoryOp>(op))
      bytes += isActivation(next.getType()) ? rowBytes(next) : 0;
    if (next.getParentRegion() != &producer.getBody())
      return;
    hasAnchor |= !isView(op) && !isa<linalg::GenericOp, GatherOp>(op);
    if (hasAnchor)
      return;
    work += isView(op) ? 0 : costOf(op);
    llvm::for_each(inputsOf(op), visit);
    slice.insert(op);
  };
  visit(value);
  // Slices of an epilogue are already free.
  if (hasAnchor || !producer.getOps<ContractOp>().empty() || bytes > kMostBytes ||
      work > kMostWork || std::ssize(slice) > kMostOps)
    return std::nullopt;
  return slice;
}

void absorbProducer(FusedOp consumer) {
  auto contractions = consumer.getOps<ContractOp>();
  // A routed contraction has to wait for its routes anyway, and a group reads only its own part.
  if (contractions.empty() || (*contractions.begin()).getRoutes() ||
      partsOf(*contractions.begin()) > 1)
    return;
  ContractOp first = *contractions.begin();
  auto input = dyn_cast<OpResult>(withoutReshapes(first.getInput()));
  auto producer = input ? dyn_cast<FusedOp>(input.getOwner()) : nullptr;
  if (!producer)
    return;
  Value computed = producer.getBody().front().getTerminator()->getOperand(input.getResultNumber());
  std::optional<SetVector<Operation *>> slice = cheapSlice(producer, computed);
  if (!slice)
    return;

  // The epilogue keeps reading from memory, so the reshapes on the way are copied too.
  auto builder = OpBuilder::atBlockBegin(&consumer.getBody().front());
  IRMapping mapping;
  for (Operation *op : *slice)
    builder.clone(*op, mapping);
  std::function<Value(Value)> reshaped = [&](Value value) -> Value {
    if (value == input)
      return mapping.lookup(computed);
    Value source = reshaped(value.getDefiningOp()->getOperand(0));
    Operation *copy = builder.clone(*value.getDefiningOp());
    copy->setOperand(0, source);
    return copy->getResult(0);
  };
  Value rows = reshaped(first.getInput());
  for (ContractOp contraction : contractions)
    contraction.getInputMutable().assign(rows);
  eraseDeadOps(consumer.getBody().front());
}

/// Drops the results that nothing reads any more, with the ops that made them.
void prune(FusedOp fused) {
  BitVector unused(fused.getNumResults());
  for (OpResult result : fused.getResults())
    unused[result.getResultNumber()] = result.use_empty();
  if (unused.none())
    return;
  fused.getBody().front().getTerminator()->eraseOperands(unused);
  eraseDeadOps(fused.getBody().front());
  Operation *kept = IRRewriter(fused).eraseOpResults(fused, unused);
  if (isOpTriviallyDead(kept))
    kept->erase();
}

struct FuseProloguesPass : impl::FuseProloguesPassBase<FuseProloguesPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (maxRowsOf(function) != 1)
        continue;
      auto all = llvm::to_vector(function.getOps<FusedOp>());
      llvm::for_each(all, absorbProducer);
      llvm::for_each(llvm::reverse(all), prune);
    }
  }
};

} // namespace
} // namespace tenon::backend
