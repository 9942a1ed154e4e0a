// RUN: tenon-opt %s --tenon-decompose --tenon-check-core --mlir-print-local-scope | FileCheck %s
// RUN: tenon-opt %s --tenon-decompose --mlir-print-local-scope --mlir-print-debuginfo \
// RUN:   | FileCheck %s --check-prefix=NAMES

// CHECK-LABEL: @norm
// CHECK: %[[SQUARES:.*]] = linalg.generic {{.*}}"reduction"]} ins(%arg0 :
// CHECK: arith.mulf %[[X:.*]], %[[X]]
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[SQUARES]], %{{.*}} :
// CHECK: math.rsqrt
// CHECK-NOT: arith.truncf
// CHECK: arith.truncf
// CHECK-NEXT: linalg.yield
// NAMES-COUNT-2: } -> tensor<{{.*}}> loc("layers.3.attn_norm")
func.func @norm(%x: tensor<?x8xbf16>) -> tensor<?x8xbf16> {
  %w = arith.constant dense<2.0> : tensor<8xbf16>
  %y = tenon.rms_norm %x, %w epsilon 1.0e-6
      : (tensor<?x8xbf16>, tensor<8xbf16>) -> tensor<?x8xbf16> loc("layers.3.attn_norm")
  return %y : tensor<?x8xbf16>
}

// Both rotations use one pair of tables. The first passes its other channels through. The second
// cannot cut its axis into groups of partners, so it works on a slice.
// CHECK-LABEL: @rotations
// CHECK: math.cos
// CHECK: math.sin
// CHECK: linalg.generic {{.*}} floordiv 2{{.*}} ins(%arg1, %arg1,
// CHECK-NOT: math.
// CHECK: %[[TAIL:.*]] = tensor.extract_slice %arg2[0, 2] [%{{.*}}, 4]
// CHECK: %[[TURNED:.*]] = linalg.generic {{.*}}(d0, d1 mod 2){{.*}} ins(%[[TAIL]], %[[TAIL]],
// CHECK: %[[HEAD:.*]] = tensor.extract_slice %arg2[0, 0] [%{{.*}}, 2]
// CHECK: tensor.concat dim(1) %[[HEAD]], %[[TURNED]]
// NAMES: } -> tensor<{{.*}}> loc("rope"("{{.*}}decompose-layers.mlir"
func.func @rotations(%p: tensor<?xi32>, %a: tensor<?x6xf32>, %b: tensor<?x6xf32>)
    -> (tensor<?x6xf32>, tensor<?x6xf32>) {
  %f = arith.constant dense<[1.0, 0.1]> : tensor<2xf32>
  %x = tenon.rope %a at %p frequencies %f from 2 adjacent inverse
      : (tensor<?x6xf32>, tensor<?xi32>, tensor<2xf32>) -> tensor<?x6xf32>
  %y = tenon.rope %b at %p frequencies %f from 2
      : (tensor<?x6xf32>, tensor<?xi32>, tensor<2xf32>) -> tensor<?x6xf32>
  return %x, %y : tensor<?x6xf32>, tensor<?x6xf32>
}

// The gate has no lower bound.
// CHECK-LABEL: @limit
// CHECK: ^bb0(%[[GATE:.*]]: f32, %[[UP:.*]]: f32, %{{.*}}: f32):
// CHECK-NOT: arith.maxnumf
// CHECK: arith.minnumf %[[GATE]]
// CHECK-NOT: arith.maxnumf
// CHECK: math.exp
// CHECK: %[[LOW:.*]] = arith.maxnumf %[[UP]]
// CHECK: arith.minnumf %[[LOW]]
func.func @limit(%a: tensor<?x4xf32>, %b: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %y = tenon.gated_activation silu %a, %b limit 3.0
      : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

tenon.cache @v owner "a" ring window 3 capacity 3 : tensor<4xf32>
tenon.cache @g owner "a" ring window 3 capacity 3 : tensor<4xf32>

// CHECK-LABEL: @pool
// CHECK: %[[V:.*]] = tenon.history %arg1 {{.*}} -> tensor<?x3x4xf32>
// CHECK: %[[G:.*]] = tenon.history %arg2
// CHECK: %[[PEAKS:.*]] = linalg.generic {{.*}} -> (d0, d2, d1)>{{.*}} ins(%[[G]] :
// CHECK: %[[TOTALS:.*]] = linalg.generic {{.*}} ins(%[[G]], %[[PEAKS]] :
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} ins(%[[G]], %[[PEAKS]], %[[V]] :
// CHECK: linalg.generic {{.*}} ins(%[[SUMS]], %[[TOTALS]] :
func.func @pool(%step: !tenon.step, %v: !tenon.view<@v>, %g: !tenon.view<@g>) -> tensor<?x4xbf16> {
  %z = tenon.compress %v, %g : (!tenon.view<@v>, !tenon.view<@g>) -> tensor<?x4xbf16>
  return %z : tensor<?x4xbf16>
}

// One maximum for each pick. The weights come from the scores, without the bias.
// CHECK-LABEL: @mixture
// CHECK: %[[SCORES:.*]] = linalg.generic {{.*}} ins(%arg1 :
// CHECK: math.log1p
// CHECK: } -> tensor<?x5xi64>
// CHECK-COUNT-2: arith.maxsi
// CHECK-NOT: arith.maxsi
// CHECK: %[[ROUTES:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<?x2xi32>)
// CHECK: linalg.generic {{.*}} ins(%[[ROUTES]], %[[SCORES]] :
// CHECK: %[[GATE:.*]] = tenon.contract %arg0, %{{.*}} routes %[[ROUTES]]
// CHECK: %[[UP:.*]] = tenon.contract %arg0, %{{.*}} routes %[[ROUTES]]
// CHECK: %[[HIDDEN:.*]] = linalg.generic {{.*}} ins(%[[GATE]], %[[UP]], %{{.*}} :
// CHECK: %[[PICKS:.*]] = tenon.contract %[[HIDDEN]], {{.*}} -> tensor<?x2x4xbf16>
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}}"reduction"]} ins(%[[PICKS]] :
// CHECK: linalg.generic {{.*}} ins(%[[SUM]], %arg0 :
!experts = tensor<5x4x4xbf16>
func.func @mixture(%x: tensor<?x4xbf16>, %logits: tensor<?x5xf32>) -> tensor<?x4xbf16> {
  %bias = arith.constant dense<0.5> : tensor<5xf32>
  %w1 = tenon.weight [#tenon.source<"{}.w1", 0.0, 1.0>] stored bf16 : !experts
  %w2 = tenon.weight [#tenon.source<"{}.w2", 0.0, 1.0>] stored bf16 : !experts
  %w3 = tenon.weight [#tenon.source<"{}.w3", 0.0, 1.0>] stored bf16 : !experts
  %routes, %weights = tenon.router sqrt_softplus %logits bias %bias scale 1.5 normalize
      : (tensor<?x5xf32>, tensor<5xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %y = tenon.experts silu %x routes %routes weights %weights gate %w1 up %w3 down %w2 plus %x
      : (tensor<?x4xbf16>, tensor<?x2xi32>, tensor<?x2xf32>, !experts, !experts, !experts,
         tensor<?x4xbf16>) -> tensor<?x4xbf16>
  return %y : tensor<?x4xbf16>
}

// CHECK-LABEL: @elementwise
// CHECK: linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK-COUNT-2: arith.extf
// CHECK-NEXT: arith.addf %{{.*}} : f32
// CHECK-NEXT: arith.truncf
func.func @elementwise(%a: tensor<?x4xbf16>, %b: tensor<?x4xbf16>) -> tensor<?x4xbf16> {
  %sum = arith.addf %a, %b : tensor<?x4xbf16>
  return %sum : tensor<?x4xbf16>
}

// A tensor that only lends its size is dropped, and a body gets its own copy of a constant.
// CHECK-LABEL: @user_generic
// CHECK-NOT: math.exp
// CHECK: ^bb0
// CHECK-NEXT: arith.constant 2.0
func.func @user_generic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %two = arith.constant 2.0 : f32
  %unused = math.exp %x : tensor<?xf32>
  %rows = tensor.dim %unused, %c0 : tensor<?xf32>
  %empty = tensor.empty(%rows) : tensor<?xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(r) -> (r)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<?xf32>) {
  ^bb0(%out: f32):
    linalg.yield %two : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}
