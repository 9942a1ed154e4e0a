// RUN: tenon-opt %s --tenon-tile=target=sm_90a | FileCheck %s --implicit-check-not=tile.mma

// A long step multiplies with wgmma, and waits for it before the sums are used.
// CHECK: tile.await_inputs
// CHECK: tile.wgmma_begin
// CHECK: tile.wgmma %
// CHECK: tile.wgmma_finish

!t = tensor<?x1024xbf16>
!w = tensor<1024x1024xbf16>

func.func @model(%step: !tenon.step, %x: !t {tenon.name = "x"}) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored bf16 : !w
  tenon.fused segments 1024 {
    %y = tenon.contract %x, %w : (!t, !w) -> !t
    tenon.output %y as "y" : !t
    tenon.yield
  }
  return
}
