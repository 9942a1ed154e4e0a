// The one definition of each high-level op, which all targets share.
#pragma once

#include "compiler/passes/Algebra.h"
#include "dialects/tenon/Tenon.h"

namespace tenon::algebra {

/// Each `expand` builds ops at the insertion point and returns what replaces the op's results.
class Decomposer : public Algebra {
public:
  using Results = llvm::SmallVector<mlir::Value, 3>;

  Decomposer(mlir::func::FuncOp model, const mlir::SymbolTable &symbols)
      : Algebra(model), symbols(symbols) {}

  // DecomposeFormats.cpp
  Results expand(QuantizeOp op);
  Results expand(DequantizeOp op);
  Results expand(CommitOp op);

  // DecomposeLayers.cpp
  Results expand(RmsNormOp op);
  Results expand(RopeOp op);
  Results expand(GatedActivationOp op);
  Results expand(CompressOp op);
  Results expand(RouterOp op);
  Results expand(ExpertsOp op);

  // DecomposeStreams.cpp
  Results expand(HyperMixOp op);
  Results expand(HyperSinkhornOp op);
  Results expand(HyperReadOp op);
  Results expand(HyperWriteOp op);
  Results expand(EngramRowsOp op);
  Results expand(EngramGateOp op);

private:
  /// Rows cut into a format's blocks, and the scale of each block.
  struct Blocks {
    mlir::Value values, scales;
  };
  FormatOp formatOf(mlir::FlatSymbolRefAttr name) const;
  mlir::Value cutIntoBlocks(mlir::Value rows, FormatOp format);
  Blocks measure(mlir::Value rows, FormatOp format);
  mlir::Value encode(Blocks blocks, FormatOp format, mlir::Value codebook = {});
  mlir::Value lookUp(mlir::Value codebook, mlir::Value indices);
  mlir::Value nearestOfFew(mlir::Value codebook, mlir::Value targets);
  mlir::Value nearestOfSorted(mlir::Value codebook, mlir::Value targets);
  mlir::Value roundTrip(mlir::Value rows, FormatOp format, mlir::Type element);

  mlir::Value history(mlir::Value view, int64_t fill);
  mlir::Value sumOfSquares(mlir::Value rows);
  static Scalar meanSquare(Scalar sumOfSquares, int64_t count, const llvm::APFloat &epsilon);
  mlir::Value gated(Activation activation, mlir::Value gate, mlir::Value up, mlir::Value scale,
                    mlir::FloatAttr limit, mlir::Type element);
  mlir::Value scoresOf(Scoring scoring, mlir::Value logits);
  mlir::Value bestIndices(mlir::Value scores, mlir::Value bias, int64_t count);
  mlir::Value sinkhorn(mlir::Value logits, int64_t iterations, double epsilon);

  const mlir::SymbolTable &symbols;
};

} // namespace tenon::algebra
