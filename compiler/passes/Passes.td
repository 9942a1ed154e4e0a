#ifndef TENON_PASSES
#define TENON_PASSES

include "mlir/Pass/PassBase.td"

def OwnershipPass : Pass<"tenon-ownership", "::mlir::ModuleOp"> {
  let summary = "Check who writes and who reads each cache";
  let description = [{
    Refuses a second commit to a cache, a commit outside the owner, a reader that is not declared,
    a view that no commit made, a read after a flush, and a row space with two owners. Each error
    points at both parties.

    Two more violations can be seen from one op and its declarations, so the verifiers refuse them
    after every pass: a selection applied to another row space, and an `in_place` commit to a ring
    that is too small for the step.
  }];
}

def InlineLayersPass : Pass<"tenon-inline-layers", "::mlir::ModuleOp"> {
  let summary = "Replace each `tenon.layer` by its body";
}

def ExactNumericsPass : Pass<"tenon-exact-numerics", "::mlir::ModuleOp"> {
  let summary = "Remove every rounding of activations and caches";
  let description = [{
    16-bit floats become float32, round trips through a format are dropped, and caches lose their
    formats. Weights stay stored as they are, and decode to float32.
  }];
}

def DecomposePass : Pass<"tenon-decompose", "::mlir::ModuleOp"> {
  let summary = "Define the high-level ops in terms of anchors and `linalg.generic`";
  let description = [{
    Also turns elementwise ops on activations into generics, widens arithmetic on narrow floats to
    float32, and encodes the rows of a commit into the planes of its cache's format. Then equal ops
    are merged and dead ones erased, so that a rotary table or a quantized input is computed once.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect", "::tenon::TenonDialect"
  ];
}

def CheckCorePass : Pass<"tenon-check-core", "::mlir::ModuleOp"> {
  let summary = "Check that a decomposed model holds only what the targets can compile";
  let description = [{
    That is the anchors, constants, reshapes, slices and concatenations that leave the rows alone,
    and generics with one result. A generic's first loop is the row, its result follows the leading
    loops, and only its last loop may reduce.
  }];
}

def SpecializeStepsPass : Pass<"tenon-specialize-steps", "::mlir::ModuleOp"> {
  let summary = "Make one function for each limit on a step's rows";
  let description = [{
    The functions are called `@rows1`, `@rows8` and so on, and `@chunk` if there is no limit. In
    each, a ring is written `in_place` if it has room for the step. Otherwise its commit is
    `staged`, and a `tenon.flush` follows the last reader. Results become `tenon.output`s.
  }];
  let options = [
    ListOption<"rows", "rows", "int64_t", "The limits, where 0 stands for none">
  ];
  let dependentDialects = ["::tenon::TenonDialect"];
}

def RowDemandPass : Pass<"tenon-row-demand", "::mlir::ModuleOp"> {
  let summary = "Find the ops that a long chunk needs only near its end";
  let description = [{
    Works back from the outputs and the state to keep. An output is needed on the wanted rows, a
    ring `window - 1` rows further back than its readers, and an append-only cache on all rows.
    Sets `tenon.reach` on each op that is not needed on all rows, in functions whose step has no
    limit.
  }];
}

#endif
