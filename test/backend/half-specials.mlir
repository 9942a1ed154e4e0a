// Unlike the 8-bit floats, f16 has infinities and does not saturate.

// RUN: rm -rf %t && mkdir %t
// RUN: tenon compile %s --target cpu -o %t/model
// RUN: %tensors write %t/in x:F32:1x4:1e6,-inf,nan,1 h:F16:1x4:inf,-inf,nan,1
// RUN: tenon eval %t/model --inputs %t/in -o %t/out
// RUN: %tensors print %t/out | FileCheck %s

// CHECK: copy: [inf, -inf, nan, 1]
// CHECK: y: [inf, -inf, nan, 1]

!x = tensor<?x4xf32>
!h = tensor<?x4xf16>

func.func @model(%step: !tenon.step, %x: !x {tenon.name = "x"}, %h: !h {tenon.name = "h"})
    -> (!h {tenon.name = "copy"}, !h {tenon.name = "y"}) {
  %y = arith.truncf %x : !x to !h
  return %h, %y : !h, !h
}
