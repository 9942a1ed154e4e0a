// Routes may pick from a weight that is one tensor of the checkpoint.

// RUN: rm -rf %t && mkdir %t
// RUN: %tensors write %t/weights w:F32:3x1x2:1,2,3,4,5,6
// RUN: tenon compile %s --weights %t/weights --target cpu -o %t/model
// RUN: %tensors write %t/in x:F32:1x2:1,10 r:I32:1x2:2,1
// RUN: tenon eval %t/model --inputs %t/in -o %t/out
// RUN: %tensors print %t/out | FileCheck %s

// CHECK: y: [65, 43]

!x = tensor<?x2xf32>
!r = tensor<?x2xi32>

func.func @model(%step: !tenon.step, %x: !x {tenon.name = "x"}, %r: !r {tenon.name = "r"})
    -> (tensor<?x2x1xf32> {tenon.name = "y"}) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : tensor<3x1x2xf32>
  %y = tenon.contract %x, %w routes %r : (!x, tensor<3x1x2xf32>, !r) -> tensor<?x2x1xf32>
  return %y : tensor<?x2x1xf32>
}
