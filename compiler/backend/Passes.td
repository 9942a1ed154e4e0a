#ifndef TENON_BACKEND_PASSES
#define TENON_BACKEND_PASSES

include "mlir/Pass/PassBase.td"

defvar modelDialects = ["::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
  "::mlir::math::MathDialect", "::mlir::tensor::TensorDialect"];

class TargetPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let options = [Option<"targetName", "target", "std::string", [{"cpu"}], "As for `tenon compile`">];
}

def SpreadWorkPass : TargetPass<"tenon-spread-work"> {
  let summary = "Cut up the anchors that would leave most cores idle in a step of few rows";
  let description = [{
    Attention becomes `tenon.partial_attention` over shares of the keys, and a generic that merges
    the shares. On a GPU, a contraction with a few long rows of weights becomes a reduction, so that
    each row gets a block.
  }];
  let dependentDialects = modelDialects;
}

def FusePass : TargetPass<"tenon-fuse"> {
  let summary = "Group ops into `tenon.fused` regions";
  let description = [{
    An op joins the latest of the groups that it reads, if its indexing maps show that a block of
    that group holds all that it needs. Contractions of one input are joined when an op reads both.
    The pass knows no op by name beyond the anchors.
  }];
  let dependentDialects = modelDialects;
}

def FuseProloguesPass : Pass<"tenon-fuse-prologues", "::mlir::ModuleOp"> {
  let summary = "Let each block of a contraction compute its own input, in a step of one row";
  let description = [{
    Repeating a norm or a quantizer in every block costs less than waiting for one more launch.
  }];
}

def FindPeriodsPass : Pass<"tenon-find-periods", "::mlir::ModuleOp"> {
  let summary = "Mark the row work that is needed only where a group of tokens ends";
  let description = [{
    An append-only cache of ratio `R` keeps one row in `R`. A fused op without an anchor that leads
    only to such commits gets `tenon.period`, and its kernel skips the other rows.
  }];
}

def ShareCoresPass : TargetPass<"tenon-share-cores"> {
  let summary = "Divide the chip among contractions that run together, in a step of few rows";
  let description = [{
    Those of one input, or a routed one and a dense one beside it, should end together.
    Each gets `tenon.cores` by its bytes.
  }];
}

def TilePass : TargetPass<"tenon-tile"> {
  let summary = "Give each fused op a schedule";
  let description = [{
    Each distinct `tenon.fused` becomes one or more functions of tile IR, and each model function a
    `plan.program` that launches them.
  }];
  let dependentDialects = ["::tenon::tile::TileDialect", "::tenon::plan::PlanDialect",
    "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"];
}

def PlanLaunchesPass : TargetPass<"tenon-plan-launches"> {
  let summary = "Order launches, pack independent ones, and let them overlap";
  let description = [{
    In a step of few rows, a launch that is off the critical path shares the grid of one that is on
    it. On a GPU each launch may start early, since it waits for its inputs by itself.
  }];
  let dependentDialects = ["::tenon::tile::TileDialect", "::mlir::arith::ArithDialect",
    "::mlir::scf::SCFDialect"];
}

def NameKernelsPass : Pass<"tenon-name-kernels", "::mlir::ModuleOp"> {
  let summary = "Name each kernel after its schedule and the model's ops that it carries out";
}

def PlanMemoryPass : Pass<"tenon-plan-memory", "::mlir::ModuleOp"> {
  let summary = "Place each `plan.alloc` in the arena, reusing the space of dead ones";
}

def CheckPlanPass : Pass<"tenon-check-plan", "::mlir::ModuleOp"> {
  let summary = "Refuse a plan in which a launch could read stale or changing memory";
  let description = [{
    Reusing memory and packing launches can each make hazards that the model did not have, so this
    looks only at the finished plan.
  }];
}

#endif
