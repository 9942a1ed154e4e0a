#include "compiler/passes/Passes.h"
#include "dialects/tenon/Tenon.h"

#include <mlir/IR/PatternMatch.h>

using namespace mlir;

namespace tenon {
#define GEN_PASS_DEF_INLINELAYERSPASS
#include "compiler/passes/Passes.h.inc"

namespace {

struct InlineLayersPass : impl::InlineLayersPassBase<InlineLayersPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](LayerOp layer) {
      Operation *yield = layer.getBody().front().getTerminator();
      rewriter.inlineBlockBefore(yield->getBlock(), layer);
      rewriter.replaceOp(layer, yield->getOperands());
      rewriter.eraseOp(yield);
    });
  }
};

} // namespace
} // namespace tenon
