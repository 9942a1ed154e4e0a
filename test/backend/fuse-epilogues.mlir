// RUN: tenon-opt %s --tenon-fuse=target=cpu | FileCheck %s
// RUN: tenon-opt %s --tenon-fuse=target=sm_90a | FileCheck %s

// The same body is an epilogue or not by its indexing maps alone.

!t = tensor<?x1024xf32>
!w = tensor<1024x1024xf32>
#each = affine_map<(r, c) -> (r, c)>
#neighbours = {indexing_maps = [affine_map<(r, c) -> (r, c floordiv 2 * 2 + 1 - c mod 2)>, #each],
               iterator_types = ["parallel", "parallel"]}
#mirror = {indexing_maps = [affine_map<(r, c) -> (r, 1023 - c)>, #each],
           iterator_types = ["parallel", "parallel"]}
#zip = {indexing_maps = [#each, #each, #each], iterator_types = ["parallel", "parallel"]}

// CHECK-LABEL: @swap_neighbours
// CHECK: tenon.fused segments 512
// CHECK-NEXT: tenon.contract
// CHECK-NEXT: linalg.generic
// CHECK-NOT: tenon.fused
// CHECK: tenon.output
func.func @swap_neighbours(%step: !tenon.step, %x: !t) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : !w
  %p = tenon.contract %x, %w : (!t, !w) -> !t
  %y = linalg.generic #neighbours ins(%p : !t) outs(%x : !t) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> !t
  tenon.output %y as "y" : !t
  return
}

// CHECK-LABEL: @mirror_the_row
// CHECK: %[[PRODUCT:.*]] = tenon.fused
// CHECK-NEXT: tenon.contract
// CHECK-NEXT: tenon.yield
// CHECK: tenon.fused
// CHECK-NEXT: linalg.generic {{.*}} ins(%[[PRODUCT]] :
func.func @mirror_the_row(%step: !tenon.step, %x: !t) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : !w
  %p = tenon.contract %x, %w : (!t, !w) -> !t
  %y = linalg.generic #mirror ins(%p : !t) outs(%x : !t) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> !t
  tenon.output %y as "y" : !t
  return
}

// CHECK-LABEL: @contractions_of_one_input_are_joined
// CHECK: tenon.fused
// CHECK-NEXT: %[[GATE:.*]] = tenon.contract
// CHECK-NEXT: %[[UP:.*]] = tenon.contract
// CHECK-NEXT: linalg.generic {{.*}} ins(%[[GATE]], %[[UP]] :
func.func @contractions_of_one_input_are_joined(%step: !tenon.step, %x: !t) {
  %a = tenon.weight [#tenon.source<"a", 0.0, 1.0>] stored f32 : !w
  %b = tenon.weight [#tenon.source<"b", 0.0, 1.0>] stored f32 : !w
  %gate = tenon.contract %x, %a : (!t, !w) -> !t
  %up = tenon.contract %x, %b : (!t, !w) -> !t
  %y = linalg.generic #zip ins(%gate, %up : !t, !t) outs(%x : !t) {
  ^bb0(%g: f32, %u: f32, %out: f32):
    %product = arith.mulf %g, %u : f32
    linalg.yield %product : f32
  } -> !t
  tenon.output %y as "y" : !t
  return
}

// CHECK-LABEL: @contractions_of_two_inputs_are_not
// CHECK: tenon.contract
// CHECK-NEXT: tenon.yield
// CHECK: tenon.contract
// CHECK: linalg.generic
func.func @contractions_of_two_inputs_are_not(%step: !tenon.step, %x: !t, %z: !t) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : !w
  %gate = tenon.contract %x, %w : (!t, !w) -> !t
  %up = tenon.contract %z, %w : (!t, !w) -> !t
  %y = linalg.generic #zip ins(%gate, %up : !t, !t) outs(%x : !t) {
  ^bb0(%g: f32, %u: f32, %out: f32):
    %product = arith.mulf %g, %u : f32
    linalg.yield %product : f32
  } -> !t
  tenon.output %y as "y" : !t
  return
}
