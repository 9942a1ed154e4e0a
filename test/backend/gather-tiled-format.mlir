// A format's blocks cover the last two axes, however many a gather takes.

// RUN: rm -rf %t && mkdir %t
// RUN: %tensors write %t/weights codes:F32:2x4x1:1 scales:F32:2x2x1:1,2,3,4
// RUN: tenon compile %s --weights %t/weights --target cpu -o %t/model
// RUN: %tensors write %t/in i:I32:1:1
// RUN: tenon eval %t/model --inputs %t/in -o %t/out
// RUN: %tensors print %t/out | FileCheck %s

// CHECK: y: [3, 3, 4, 4]

tenon.format @tall [#tenon.plane<f32, 1, 1>, #tenon.plane<f32, 2, 1>] decode {
^bb0(%code: f32, %scale: f32):
  %value = arith.mulf %code, %scale : f32
  tenon.yield %value : f32
}

func.func @model(%step: !tenon.step, %i: tensor<?xi32> {tenon.name = "i"})
    -> (tensor<?x4x1xf32> {tenon.name = "y"}) {
  %w = tenon.weight [#tenon.source<"codes", 0.0, 1.0>, #tenon.source<"scales", 0.0, 1.0>]
      format @tall : tensor<2x4x1xf32>
  %y = tenon.gather %w[%i] : (tensor<2x4x1xf32>, tensor<?xi32>) -> tensor<?x4x1xf32>
  return %y : tensor<?x4x1xf32>
}
