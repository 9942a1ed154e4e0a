// A shared value that is larger than a block's scratch, in a row that has no even parts.

// RUN: tenon compile %s --target sm_90a --emit plan | FileCheck %s

// CHECK: plan.program @chunk
// CHECK: plan.launch

!t = tensor<?x60013xf32>

func.func @model(%step: !tenon.step, %x: !t {tenon.name = "x"})
    -> (!t {tenon.name = "y"}) {
  %e = math.exp %x : !t
  %y = arith.mulf %e, %e : !t
  return %y : !t
}
