// RUN: tenon-opt %s --tenon-tile=target=cpu | FileCheck %s \
// RUN:   --implicit-check-not='{{tile\.(thread |mma|wgmma|m?barrier|shuffle|await|bulk|copy)}}'

// A CPU's block has one thread, which computes on vectors and uses no instruction of a GPU.
// CHECK: tile.threads = 1 :
// CHECK: math.fma {{.*}} : vector<{{[0-9]+}}xf32>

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
