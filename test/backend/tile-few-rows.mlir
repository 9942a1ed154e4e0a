// RUN: tenon-opt %s --tenon-tile=target=sm_90a | FileCheck %s --implicit-check-not=tile.wgmma

// The weights start to arrive before the kernel waits for its input, and nothing else is touched.
// CHECK: func.func
// CHECK-NOT: {{tile.load|tile.store}}
// CHECK: tile.bulk_copy
// CHECK-NOT: {{tile.load|tile.store}}
// CHECK: tile.await_inputs
// CHECK-NOT: func.func
// CHECK: tile.mma

!t = tensor<?x1024xbf16>
!w = tensor<1024x1024xbf16>

func.func @model(%step: !tenon.step<8>, %x: !t {tenon.name = "x"}) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored bf16 : !w
  tenon.fused segments 1024 {
    %y = tenon.contract %x, %w : (!t, !w) -> !t
    tenon.output %y as "y" : !t
    tenon.yield
  }
  return
}
