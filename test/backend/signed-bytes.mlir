// Signed ops see the sign of an integer that is narrower than a lane.

// RUN: rm -rf %t && mkdir %t
// RUN: tenon compile %s --target cpu -o %t/model
// RUN: %tensors write %t/in x:I8:1x2:-16,5 z:I8:1x2:4,1
// RUN: tenon eval %t/model --inputs %t/in -o %t/out
// RUN: %tensors print %t/out | FileCheck %s

// CHECK: larger: [4, 5]
// CHECK: quotient: [-4, 5]
// CHECK: shifted: [-1, 2]
// CHECK: smaller: [-16, 1]

!t = tensor<?x2xi8>

func.func @model(%step: !tenon.step, %x: !t {tenon.name = "x"}, %z: !t {tenon.name = "z"})
    -> (!t {tenon.name = "larger"}, !t {tenon.name = "quotient"},
        !t {tenon.name = "shifted"}, !t {tenon.name = "smaller"}) {
  %larger = arith.maxsi %x, %z : !t
  %quotient = arith.divsi %x, %z : !t
  %shifted = arith.shrsi %x, %z : !t
  %less = arith.cmpi slt, %x, %z : !t
  %smaller = arith.select %less, %x, %z : tensor<?x2xi1>, !t
  return %larger, %quotient, %shifted, %smaller : !t, !t, !t, !t
}
