// A model's symbol does not take the place of the kernel that makes seeded weights.

// RUN: rm -rf %t && tenon synth %s -o %t --seed 1
// RUN: tenon compile %s --weights %t --target cpu -o %t/model
// RUN: %tensors write %t/in x:F32:1x4:1,2,3,4
// RUN: tenon eval %t/model --inputs %t/in -o %t/read
// RUN: tenon eval %t/model --inputs %t/in --random-weights 1 -o %t/filled
// RUN: cmp %t/read %t/filled

!t = tensor<?x4xf32>
tenon.row_space @fill ratio 1

func.func @model(%step: !tenon.step, %x: !t {tenon.name = "x"})
    -> (!t {tenon.name = "y"}) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : tensor<4x4xf32>
  %y = tenon.contract %x, %w : (!t, tensor<4x4xf32>) -> !t
  return %y : !t
}
