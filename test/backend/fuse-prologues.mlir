// RUN: tenon-opt %s --tenon-fuse-prologues | FileCheck %s

!t = tensor<?x64xf32>
!w = tensor<64x64xf32>
#each = affine_map<(r, c) -> (r, c)>
#map = {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}

// CHECK-LABEL: @one_row
// CHECK: tenon.fused
// CHECK-NEXT: %[[INPUT:.*]] = linalg.generic
// CHECK-NOT: tenon.fused
// CHECK: tenon.contract %[[INPUT]],
func.func @one_row(%step: !tenon.step<1>, %x: !t) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : !w
  %e = tenon.fused segments 64 -> !t {
    %0 = linalg.generic #map ins(%x : !t) outs(%x : !t) {
    ^bb0(%in: f32, %out: f32):
      %exp = math.exp %in : f32
      linalg.yield %exp : f32
    } -> !t
    tenon.yield %0 : !t
  }
  tenon.fused segments 64 {
    %0 = tenon.contract %e, %w : (!t, !w) -> !t
    tenon.output %0 as "y" : !t
    tenon.yield
  }
  return
}

// CHECK-LABEL: @producer_with_an_effect_stays
// CHECK: math.exp
// CHECK: tenon.output {{.*}} as "e"
// CHECK-NEXT: tenon.yield{{$}}
// CHECK: math.exp
// CHECK: tenon.contract
func.func @producer_with_an_effect_stays(%step: !tenon.step<1>, %x: !t) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : !w
  %e = tenon.fused segments 64 -> !t {
    %0 = linalg.generic #map ins(%x : !t) outs(%x : !t) {
    ^bb0(%in: f32, %out: f32):
      %exp = math.exp %in : f32
      linalg.yield %exp : f32
    } -> !t
    tenon.output %0 as "e" : !t
    tenon.yield %0 : !t
  }
  tenon.fused segments 64 {
    %0 = tenon.contract %e, %w : (!t, !w) -> !t
    tenon.output %0 as "y" : !t
    tenon.yield
  }
  return
}

// CHECK-LABEL: @several_rows
// CHECK: %[[INPUT:.*]] = tenon.fused
// CHECK: tenon.fused
// CHECK-NEXT: tenon.contract %[[INPUT]],
func.func @several_rows(%step: !tenon.step<8>, %x: !t) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : !w
  %e = tenon.fused segments 64 -> !t {
    %0 = linalg.generic #map ins(%x : !t) outs(%x : !t) {
    ^bb0(%in: f32, %out: f32):
      %exp = math.exp %in : f32
      linalg.yield %exp : f32
    } -> !t
    tenon.yield %0 : !t
  }
  tenon.fused segments 64 {
    %0 = tenon.contract %e, %w : (!t, !w) -> !t
    tenon.output %0 as "y" : !t
    tenon.yield
  }
  return
}
