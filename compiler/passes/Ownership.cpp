#include "compiler/passes/Passes.h"
#include "dialects/tenon/Verify.h"

using namespace mlir;

namespace tenon {
#define GEN_PASS_DEF_OWNERSHIPPASS
#include "compiler/passes/Passes.h.inc"

namespace {

/// Checks one function. Each cache is written once a step, so a function starts afresh.
class OwnershipCheck {
public:
  explicit OwnershipCheck(SymbolTableCollection &symbols) : symbols(symbols) {}

  LogicalResult check(Operation *op) {
    if (auto commit = dyn_cast<CommitOp>(op))
      return checkWriter(commit);
    // Handing a view on, as a layer does, reads nothing.
    if (isa<YieldOp, LayerOp>(op))
      return success();
    for (Value operand : op->getOperands())
      if (isa<ViewType>(operand.getType()) && failed(checkReader(op, operand)))
        return failure();
    return success();
  }

private:
  static StringAttr layerOf(Operation *op) {
    auto layer = op->getParentOfType<LayerOp>();
    return layer ? layer.getNameAttr() : StringAttr();
  }

  static InFlightDiagnostic blame(Operation *op) {
    if (StringAttr layer = layerOf(op))
      return op->emitError() << "layer " << layer;
    return op->emitError("an op outside all layers");
  }

  LogicalResult checkWriter(CommitOp commit) {
    CacheOp cache = lookupCache(commit, symbols, commit.getView());
    if (layerOf(commit) != cache.getOwnerAttr())
      return withDeclaration(blame(commit) << " commits to " << commit.getCacheAttr()
                                           << ", which belongs to " << cache.getOwnerAttr(),
                             cache);
    if (commit->getParentOfType<func::FuncOp>()->hasAttr(kDraftAttr) && !commit.getScratch())
      return withDeclaration(blame(commit)
                                 << " would keep a draft's rows in " << commit.getCacheAttr()
                                 << ": the commit must be 'scratch'",
                             cache);
    auto [first, isFirst] = commits.try_emplace(cache, commit);
    if (isFirst)
      return success();
    InFlightDiagnostic error = blame(commit) << " is a second writer of " << commit.getCacheAttr();
    error.attachNote(first->second.getLoc()) << "the first commit is here";
    return error;
  }

  LogicalResult checkReader(Operation *reader, Value view) {
    CacheOp cache = lookupCache(reader, symbols, view);
    if (!cache)
      return failure();
    auto reads = [&] { return blame(reader) << " reads @" << cache.getSymName(); };
    if (isa<BlockArgument>(view) || !commits.contains(cache))
      return withDeclaration(reads() << " through a view that no commit made", cache);
    StringAttr layer = layerOf(reader);
    if (layer != cache.getOwnerAttr() && !llvm::is_contained(cache.getReaders(), layer))
      return withDeclaration(reads() << " but is not among its readers", cache);
    if (FlushOp flush = flushes.lookup(cache)) {
      InFlightDiagnostic error = reads() << " after its staged rows have replaced older ones";
      error.attachNote(flush.getLoc()) << "the ring is flushed here";
      return error;
    }
    if (auto flush = dyn_cast<FlushOp>(reader)) {
      flushes[cache] = flush;
      if (CommitOp commit = commits[cache]; !commit.getStaged() || commit.getScratch()) {
        InFlightDiagnostic error = blame(flush)
                                   << " flushes rows that "
                                   << (commit.getScratch() ? "are scratch" : "were not staged");
        error.attachNote(commit.getLoc()) << "the commit is here";
        return error;
      }
    }
    return success();
  }

  SymbolTableCollection &symbols;
  DenseMap<CacheOp, CommitOp> commits;
  DenseMap<CacheOp, FlushOp> flushes;
};

struct OwnershipPass : impl::OwnershipPassBase<OwnershipPass> {
  void runOnOperation() override {
    checkRowSpaces();
    SymbolTableCollection symbols;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      OwnershipCheck ownership(symbols);
      if (function.walk([&](Operation *op) { return WalkResult(ownership.check(op)); })
              .wasInterrupted())
        signalPassFailure();
    }
    markAllAnalysesPreserved();
  }

  /// A selection is good for every cache of its space only if one layer fills them all.
  void checkRowSpaces() {
    DenseMap<Attribute, CacheOp> firsts;
    for (CacheOp cache : getOperation().getOps<CacheOp>()) {
      if (cache.isRing())
        continue;
      CacheOp first = firsts.try_emplace(cache.getSpaceAttr(), cache).first->second;
      if (first.getOwner() == cache.getOwner())
        continue;
      (void)withDeclaration(cache.emitError()
                                << "the row space " << cache.getSpaceAttr() << " has two owners, "
                                << first.getOwnerAttr() << " and " << cache.getOwnerAttr(),
                            first);
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace tenon
