// RUN: tenon-opt %s --tenon-tile=target=sm_90a | FileCheck %s --implicit-check-not=tile.wgmma

// One warp copies the weights, and does so before the kernel's input is there. It ends the barriers,
// since another task may follow in the block. Those that copy the rows or multiply wait.
// CHECK: func.func
// CHECK-SAME: tile.relays
// CHECK-NOT: tile.await_inputs
// CHECK: tile.bulk_copy
// CHECK: tile.mbarrier_drop
// CHECK-NOT: tile.copy
// CHECK: tile.await_inputs
// CHECK: tile.copy
// CHECK: tile.await_inputs
// CHECK-NOT: func.func
// CHECK: tile.mma

// Loads from a stage end before it is given back to the bulk copies.
// CHECK: tile.proxy_fence
// CHECK-NOT: tile.load
// CHECK: tile.mbarrier_arrive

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
