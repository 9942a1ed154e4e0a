// A result may be an argument, a slice of one, or another result again.

// RUN: rm -rf %t && mkdir %t
// RUN: tenon compile %s --target cpu -o %t/model
// RUN: %tensors write %t/in x:F32:1x3:1,2,3
// RUN: tenon eval %t/model --inputs %t/in -o %t/out
// RUN: %tensors print %t/out | FileCheck %s

// CHECK: again: [2, 4, 6]
// CHECK: part: [2, 3]
// CHECK: same: [1, 2, 3]
// CHECK: sum: [2, 4, 6]

!t = tensor<?x3xf32>

func.func @model(%step: !tenon.step, %x: !t {tenon.name = "x"})
    -> (!t {tenon.name = "again"}, tensor<?x2xf32> {tenon.name = "part"},
        !t {tenon.name = "same"}, !t {tenon.name = "sum"}) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !t
  %part = tensor.extract_slice %x[0, 1] [%rows, 2] [1, 1] : !t to tensor<?x2xf32>
  %sum = arith.addf %x, %x : !t
  return %sum, %part, %x, %sum : !t, tensor<?x2xf32>, !t, !t
}
