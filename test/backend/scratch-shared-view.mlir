// A value that is larger than a block's scratch, and is shared only through a reshape.

// RUN: tenon compile %s --target sm_90a --emit plan | FileCheck %s

// CHECK: plan.program @chunk
// CHECK: plan.launch

!x = tensor<?x2x32768xf32>
!t = tensor<?x65536xf32>
!s = tensor<?xf32>

func.func @model(%step: !tenon.step, %x: !x {tenon.name = "x"})
    -> (!t {tenon.name = "flat"}, !s {tenon.name = "sum"}) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : !x
  %e = math.exp %x : !x
  %flat = tensor.collapse_shape %e [[0], [1, 2]] : !x into !t
  %empty = tensor.empty(%rows) : !s
  %start = linalg.fill ins(%zero : f32) outs(%empty : !s) -> !s
  %sum = linalg.generic {indexing_maps = [affine_map<(r, c) -> (r, c)>, affine_map<(r, c) -> (r)>],
                         iterator_types = ["parallel", "reduction"]}
      ins(%flat : !t) outs(%start : !s) {
  ^bb0(%in: f32, %partial: f32):
    %next = arith.addf %partial, %in : f32
    linalg.yield %next : f32
  } -> !s
  return %flat, %sum : !t, !s
}
