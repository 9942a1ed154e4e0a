// RUN: tenon-opt %s --tenon-decompose --tenon-check-core --mlir-print-local-scope | FileCheck %s

!stream = tensor<?x2x4xbf16>

// CHECK-LABEL: @mix
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape %arg0
// CHECK: %[[PRODUCTS:.*]] = tenon.contract %[[FLAT]], {{.*}} tensor<8x8xf32>) -> tensor<?x8xf32>
// CHECK: %[[SQUARES:.*]] = linalg.generic {{.*}} ins(%[[FLAT]] :
// CHECK: linalg.generic {{.*}} ins(%[[PRODUCTS]], %[[SQUARES]] :
func.func @mix(%x: !stream) -> tensor<?x8xf32> {
  %w = tenon.weight [#tenon.source<"fn", 0.0, 1.0>] stored f32 : tensor<8x8xf32>
  %mixes = tenon.hyper_mix %x, %w epsilon 1.0e-20 : (!stream, tensor<8x8xf32>) -> tensor<?x8xf32>
  return %mixes : tensor<?x8xf32>
}

// After the softmax, the iterations are one loop over the factors of the rows and the columns.
// CHECK-LABEL: @sinkhorn
// CHECK: tensor.extract_slice %{{.*}}[0, 4] [%{{.*}}, 4]
// CHECK: math.exp
// CHECK: -> (d0, d1, d2)>{{.*}}"reduction"
// CHECK-NOT: "reduction"
// CHECK: %{{.*}}:4 = scf.for
// CHECK-COUNT-4: arith.divf
// CHECK: scf.yield
func.func @sinkhorn(%mixes: tensor<?x8xf32>) -> tensor<?x2x2xf32> {
  %scale = arith.constant dense<1.0> : tensor<3xf32>
  %base = arith.constant dense<0.0> : tensor<8xf32>
  %pre, %post, %comb = tenon.hyper_sinkhorn %mixes, %scale, %base iterations 2 epsilon 1.0e-6
      : (tensor<?x8xf32>, tensor<3xf32>, tensor<8xf32>)
      -> (tensor<?x2xf32>, tensor<?x2xf32>, tensor<?x2x2xf32>)
  return %comb : tensor<?x2x2xf32>
}

// Both are elementwise. The first index of the mixing matrix goes with the stream's vector.
// CHECK-LABEL: @read_and_write
// CHECK-NOT: "reduction"
// CHECK: %[[Y:.*]] = linalg.generic {{.*}} ins(%arg1, %arg0, %arg1, %arg0 :
// CHECK: linalg.generic
// CHECK-SAME: -> (d0, 0, d1)>, affine_map<(d0, d1, d2) -> (d0, 0, d2)>
// CHECK-SAME: -> (d0, 1, d1)>, affine_map<(d0, d1, d2) -> (d0, 1, d2)>
// CHECK-SAME: ins(%arg2, %arg0, %arg2, %arg0, %arg1, %[[Y]] :
func.func @read_and_write(%x: !stream, %w: tensor<?x2xf32>, %comb: tensor<?x2x2xf32>) -> !stream {
  %y = tenon.hyper_read %x, %w : (!stream, tensor<?x2xf32>) -> tensor<?x4xbf16>
  %next = tenon.hyper_write %x, %y, %w, %comb
      : (!stream, tensor<?x4xbf16>, tensor<?x2xf32>, tensor<?x2x2xf32>) -> !stream
  return %next : !stream
}

tenon.cache @ids owner "a" ring window 3 capacity 3 : tensor<i32>

// The history is oldest first, so the multipliers are reversed.
// CHECK-LABEL: @rows
// CHECK: tenon.history %arg1 fill 2
// CHECK: dense<{{\[}}[0, 5, 3], [0, 5, 3], [7, 5, 3], [7, 5, 3]]>
// CHECK: arith.xori
// CHECK: dense<[11, 13, 17, 19]>
// CHECK: dense<[0, 11, 24, 41]>
// CHECK: arith.remsi
func.func @rows(%step: !tenon.step, %ids: !tenon.view<@ids>) -> tensor<?x4xi32> {
  %rows = tenon.engram_rows %ids multipliers [3, 5, 7] primes [11, 13, 17, 19] pad 2
      : (!tenon.view<@ids>) -> tensor<?x4xi32>
  return %rows : tensor<?x4xi32>
}

// CHECK-LABEL: @gate
// CHECK: %[[MEMORY:.*]] = tensor.expand_shape %arg1 {{.*}} into tensor<?x3x4xbf16>
// CHECK: tensor.extract_slice %[[MEMORY]][0, 0, 0] [%{{.*}}, 2, 4]
// CHECK-COUNT-3: "reduction"
// CHECK: math.copysign
// CHECK: linalg.generic {{.*}} -> (d0, 2, d2)>{{.*}} ins(%arg0, %{{.*}}, %[[MEMORY]] :
func.func @gate(%x: !stream, %memory: tensor<?x12xbf16>) -> !stream {
  %w = arith.constant dense<1.0> : tensor<2x4xbf16>
  %next = tenon.engram_gate %x, %memory, %w, %w epsilon 1.0e-20
      : (!stream, tensor<?x12xbf16>, tensor<2x4xbf16>, tensor<2x4xbf16>) -> !stream
  return %next : !stream
}
