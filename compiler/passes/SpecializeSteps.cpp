#include "compiler/passes/Passes.h"
#include "dialects/tenon/Tenon.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;

namespace tenon {
#define GEN_PASS_DEF_SPECIALIZESTEPSPASS
#include "compiler/passes/Passes.h.inc"

namespace {

/// Each result is handed over as soon as it exists, so that its buffer can be reused.
void replaceResultsByOutputs(func::FuncOp model) {
  Operation *end = model.front().getTerminator();
  OpBuilder builder(end);
  for (auto [index, rows] : llvm::enumerate(end->getOperands())) {
    auto name = model.getResultAttrOfType<StringAttr>(index, kNameAttr);
    builder.setInsertionPointAfterValue(rows);
    OutputOp::create(builder, NameLoc::get(name, end->getLoc()), rows, name,
                     name == kLogitsName ? builder.getStringAttr(kSampledName) : StringAttr());
  }
  end->setOperands({});
  model.removeResAttrsAttr();
  model.setFunctionType(builder.getFunctionType(model.getArgumentTypes(), {}));
}

/// The last op that may touch the ring behind `op`'s result. An op that only rearranges a view
/// makes no copy, so its users read the ring too.
Operation *lastReader(Operation *op) {
  Operation *last = op;
  for (Operation *user : op->getUsers()) {
    bool rearranges = isa<SelectOp, HistoryOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                          tensor::ExtractSliceOp, tensor::ConcatOp>(user);
    Operation *reader =
        op->getBlock()->findAncestorOpInBlock(rearranges ? *lastReader(user) : *user);
    if (last->isBeforeInBlock(reader))
      last = reader;
  }
  return last;
}

void chooseRingWrites(func::FuncOp function, int64_t rows, const SymbolTable &symbols) {
  // Flushes are added afterwards, since each one makes the block renumber its ops.
  SmallVector<std::pair<CommitOp, Operation *>> flushes;
  for (CommitOp commit : function.getOps<CommitOp>()) {
    auto cache = symbols.lookup<CacheOp>(commit.getCache());
    if (!cache.isRing() || commit.getInPlace())
      continue;
    if (!commit.getStaged() && !commit.getScratch() && rows > 0 &&
        cache.getCapacity() >= cache.getWindow() - 1 + rows) {
      commit.setInPlace(true);
      continue;
    }
    commit.setStaged(true);
    if (!commit.getScratch() && llvm::none_of(commit->getUsers(), llvm::IsaPred<FlushOp>))
      flushes.emplace_back(commit, lastReader(commit));
  }
  OpBuilder builder(function);
  for (auto [commit, reader] : llvm::reverse(flushes)) {
    builder.setInsertionPointAfter(reader);
    FlushOp::create(builder, commit.getLoc(), commit.getView());
  }
}

struct SpecializeStepsPass : impl::SpecializeStepsPassBase<SpecializeStepsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<func::FuncOp> found = findModel(getOperation());
    if (failed(found))
      return signalPassFailure();
    func::FuncOp model = *found;
    if (auto layers = model.getOps<LayerOp>(); !layers.empty()) {
      (*layers.begin()).emitOpError("must be inlined before steps are specialized");
      return signalPassFailure();
    }
    replaceResultsByOutputs(model);

    SymbolTable symbols(getOperation());
    for (auto draft : getOperation().getOps<func::FuncOp>()) {
      if (draft == model)
        continue;
      replaceResultsByOutputs(draft);
      chooseRingWrites(draft, 0, symbols);
    }
    OpBuilder builder(model);
    for (int64_t limit : rows) {
      auto function = cast<func::FuncOp>(builder.clone(*model));
      std::string name = limit > 0 ? "rows" + std::to_string(limit) : "chunk";
      while (symbols.lookup(name) && symbols.lookup(name) != model)
        name += "_";
      function.setName(name);
      function.getArgument(0).setType(StepType::get(&getContext(), limit));
      function.setFunctionType(builder.getFunctionType(function.front().getArgumentTypes(), {}));
      chooseRingWrites(function, limit, symbols);
    }
    model.erase();
  }
};

} // namespace
} // namespace tenon
