// RUN: tenon-opt %s --tenon-decompose | tenon-opt --tenon-fuse=target=sm_90a | FileCheck %s

!t = tensor<?x1024xf32>
!w = tensor<1024x1024xf32>
!heads = tensor<?x32x32xf32>

// No block of the contraction has a whole row.
// CHECK-LABEL: @norm_of_the_row
// CHECK: tenon.contract
// CHECK-NEXT: tenon.yield
// CHECK: tenon.fused segments 1 {
// CHECK-NEXT: linalg.generic {{.*}}"reduction"
// CHECK-NOT: tenon.fused
// CHECK: tenon.output
func.func @norm_of_the_row(%step: !tenon.step, %x: !t) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : !w
  %g = tenon.weight [#tenon.source<"g", 1.0, 0.1>] stored f32 : tensor<1024xf32>
  %p = tenon.contract %x, %w : (!t, !w) -> !t
  %y = tenon.rms_norm %p, %g epsilon 1.0e-6 : (!t, tensor<1024xf32>) -> !t
  tenon.output %y as "y" : !t
  return
}

// CHECK-LABEL: @norm_of_each_head
// CHECK: tenon.fused segments 32 {
// CHECK-NEXT: tenon.contract
// CHECK-NOT: tenon.fused
// CHECK: tenon.output
func.func @norm_of_each_head(%step: !tenon.step, %x: !t) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : !w
  %g = tenon.weight [#tenon.source<"g", 1.0, 0.1>] stored f32 : tensor<32xf32>
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !t
  %p = tenon.contract %x, %w : (!t, !w) -> !t
  %heads = tensor.expand_shape %p [[0], [1, 2]] output_shape [%rows, 32, 32] : !t into !heads
  %y = tenon.rms_norm %heads, %g epsilon 1.0e-6 : (!heads, tensor<32xf32>) -> !heads
  tenon.output %y as "y" : !heads
  return
}
