// Blocks share a row of 4-bit values only in whole bytes. Half of this row is odd.

// RUN: tenon compile %s --target sm_90a --emit plan | FileCheck %s

// CHECK: plan.program @chunk
// CHECK: plan.launch

!t = tensor<?x16418xi32>
tenon.cache @ring owner "a" ring window 1 capacity 8 : tensor<16418xi32>

func.func @model(%step: !tenon.step, %x: !t {tenon.name = "x"})
    -> (!t {tenon.name = "y"}) {
  %y = tenon.layer "a" -> !t {
    %low = arith.trunci %x : !t to tensor<?x16418xi4>
    %view = tenon.commit %x into @ring at %step : (!t, !tenon.step) -> !tenon.view<@ring>
    %past = tenon.history %view : (!tenon.view<@ring>) -> tensor<?x1x16418xi32>
    %same = tensor.collapse_shape %past [[0], [1, 2]] : tensor<?x1x16418xi32> into !t
    %narrow = arith.trunci %same : !t to tensor<?x16418xi4>
    %sum = arith.addi %low, %narrow : tensor<?x16418xi4>
    %wide = arith.extui %sum : tensor<?x16418xi4> to !t
    tenon.yield %wide : !t
  }
  return %y : !t
}
