// RUN: tenon-opt %s --tenon-share-cores=target=sm_90a | FileCheck %s --implicit-check-not=tenon.cores
// RUN: tenon-opt %s --tenon-share-cores=target=cpu | not grep tenon.cores

!t = tensor<?x1024xbf16>
!wide = tensor<?x3072xbf16>
!w = tensor<1024x1024xbf16>
!large = tensor<3072x1024xbf16>

// Two contractions of one input divide the chip by their bytes. The one after them has all of it.
// CHECK: tenon.cores = 32
// CHECK: tenon.cores = 96
func.func @model(%step: !tenon.step<8>, %x: !t) {
  %a = tenon.weight [#tenon.source<"a", 0.0, 1.0>] stored bf16 : !w
  %b = tenon.weight [#tenon.source<"b", 0.0, 1.0>] stored bf16 : !large
  %first = tenon.fused segments 1024 -> !t {
    %y = tenon.contract %x, %a : (!t, !w) -> !t
    tenon.yield %y : !t
  }
  tenon.fused segments 3072 {
    %y = tenon.contract %x, %b : (!t, !large) -> !wide
    tenon.output %y as "wide" : !wide
    tenon.yield
  }
  tenon.fused segments 1024 {
    %y = tenon.contract %first, %a : (!t, !w) -> !t
    tenon.output %y as "later" : !t
    tenon.yield
  }
  return
}
