#include "compiler/backend/Passes.h"
#include "compiler/backend/Rows.h"
#include "compiler/backend/tiling/Storage.h"

namespace tenon::backend {
#define GEN_PASS_DEF_SHARECORESPASS
#include "compiler/backend/Passes.h.inc"

namespace {

/// Left for the row work that joins their launch.
constexpr int64_t kSpareCores = 4;

struct Sibling {
  FusedOp fused;
  /// The longest chain of fused ops before it, and what its input is made from.
  int64_t level;
  DenseSet<Value> sources;
  int64_t bytes = 0;
  bool routed = false;
};

void collectSources(FusedOp fused, Value value, DenseSet<Value> &seen, DenseSet<Value> &sources) {
  if (!seen.insert(value).second)
    return;
  if (value.getParentRegion() == &fused.getBody())
    for (Value input : inputsOf(value.getDefiningOp()))
      collectSources(fused, input, seen, sources);
  else if (isActivation(value.getType()))
    sources.insert(value);
}

std::vector<SmallVector<Sibling>> findFamilies(func::FuncOp function, const SymbolTable &symbols) {
  std::vector<SmallVector<Sibling>> families;
  DenseMap<Operation *, int64_t> levels;
  for (FusedOp fused : function.getOps<FusedOp>()) {
    Sibling own{fused, 0};
    fused.getBody().walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (auto earlier = operand.getDefiningOp<FusedOp>())
          own.level = std::max(own.level, levels[earlier] + 1);
    });
    levels[fused] = own.level;
    DenseSet<Value> seen;
    for (ContractOp contraction : fused.getOps<ContractOp>()) {
      own.routed = static_cast<bool>(contraction.getRoutes());
      // With several rows, it takes what it finds.
      if (own.routed && maxRowsOf(function) > 1)
        continue;
      collectSources(fused, contraction.getInput(), seen, own.sources);
      auto weight = contraction.getWeight().getDefiningOp<WeightOp>();
      ArrayRef<int64_t> shape = weight.getType().getShape();
      own.bytes += Storage(weight, symbols).planeBytes(0, own.routed ? shape.drop_front() : shape) *
                   (own.routed ? partsOf(contraction) : 1);
    }
    if (own.bytes == 0)
      continue;
    auto family = llvm::find_if(families, [&](ArrayRef<Sibling> others) {
      return others.front().level == own.level &&
             (own.routed || others.front().routed || llvm::any_of(own.sources, [&](Value v) {
                return others.front().sources.contains(v);
              }));
    });
    (family == families.end() ? families.emplace_back() : *family).push_back(std::move(own));
  }
  return families;
}

void shareCores(func::FuncOp function, const Target &target, const SymbolTable &symbols) {
  for (MutableArrayRef<Sibling> family : findFamilies(function, symbols)) {
    if (family.size() == 1)
      continue;
    // The small ones round up, and the largest takes what is left.
    llvm::sort(family, [](const Sibling &a, const Sibling &b) {
      return a.bytes != b.bytes ? a.bytes < b.bytes : a.fused->isBeforeInBlock(b.fused);
    });
    int64_t cores = target.cores - kSpareCores, bytes = 0;
    for (const Sibling &sibling : family)
      bytes += sibling.bytes;
    for (Sibling &sibling : family) {
      int64_t own = std::max<int64_t>(ceilDiv(cores * sibling.bytes, bytes), 1);
      sibling.fused->setAttr(kCoresAttr, mlir::Builder(function).getI64IntegerAttr(own));
      cores -= own;
      bytes -= sibling.bytes;
    }
  }
}

struct ShareCoresPass : impl::ShareCoresPassBase<ShareCoresPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(withTarget(getOperation(), targetName, [&](const Target &target) {
          SymbolTable symbols(getOperation());
          for (auto function : getOperation().getOps<func::FuncOp>())
            if (target.gpu && maxRowsOf(function) != 0)
              shareCores(function, target, symbols);
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace tenon::backend
