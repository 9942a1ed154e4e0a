// RUN: tenon-opt %s --tenon-exact-numerics | FileCheck %s

// Bytes, scaled by the largest magnitude of each four values.
tenon.format @bytes [#tenon.plane<i8, 1, 1>, #tenon.plane<bf16, 1, 4>] decode {
^bb0(%code: i8, %scale: bf16):
  %c = arith.sitofp %code : i8 to f32
  %s = arith.extf %scale : bf16 to f32
  %value = arith.mulf %c, %s : f32
  tenon.yield %value : f32
} scale {
^bb0(%peak: f32):
  %scale = arith.truncf %peak : f32 to bf16
  tenon.yield %scale : bf16
} encode {
^bb0(%value: f32, %scale: bf16):
  %s = arith.extf %scale : bf16 to f32
  %scaled = arith.divf %value, %s : f32
  %code = arith.fptosi %scaled : f32 to i8
  tenon.yield %code : i8
}

// A format still describes stored bytes.
// CHECK: tenon.format @bytes [#tenon.plane<i8, 1, 1>, #tenon.plane<bf16, 1, 4>]
// CHECK: arith.truncf %{{.*}} : f32 to bf16

// CHECK: tenon.cache @keys owner "a" append @space : tensor<8xf32>
tenon.row_space @space ratio 1
tenon.cache @keys owner "a" append @space format @bytes : tensor<8xbf16>

// CHECK-LABEL: @round_trip(%arg0: tensor<?x8xf32>) -> tensor<?x2xf32>
// CHECK-NEXT: %[[W:.*]] = tenon.weight {{.*}} stored bf16 : tensor<2x8xf32>
// CHECK-NEXT: tenon.contract %arg0, %[[W]]
func.func @round_trip(%x: tensor<?x8xbf16>) -> tensor<?x2xbf16> {
  %q:2 = tenon.quantize %x format @bytes : (tensor<?x8xbf16>) -> (tensor<?x8xi8>, tensor<?x2xbf16>)
  %y = tenon.dequantize %q#0, %q#1 format @bytes
      : (tensor<?x8xi8>, tensor<?x2xbf16>) -> tensor<?x8xbf16>
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored bf16 : tensor<2x8xbf16>
  %z = tenon.contract %y, %w : (tensor<?x8xbf16>, tensor<2x8xbf16>) -> tensor<?x2xbf16>
  return %z : tensor<?x2xbf16>
}

// Planes that are returned stay as their format has them.
// CHECK-LABEL: @planes
// CHECK-NEXT: tenon.quantize {{.*}} (tensor<?x8xf32>) -> (tensor<?x8xi8>, tensor<?x2xbf16>)
// CHECK-NEXT: arith.extf
func.func @planes(%x: tensor<?x8xbf16>) -> tensor<?x2xbf16> {
  %q:2 = tenon.quantize %x format @bytes : (tensor<?x8xbf16>) -> (tensor<?x8xi8>, tensor<?x2xbf16>)
  return %q#1 : tensor<?x2xbf16>
}

// CHECK-LABEL: @commit_of_planes
// CHECK-NEXT: tenon.commit %arg1 into @keys
// CHECK-NEXT: tenon.index_scores {{.*}} -> !tenon.scores<@space, f32>
func.func @commit_of_planes(%step: !tenon.step, %x: tensor<?x8xbf16>, %q: tensor<?x1x8xbf16>,
                            %w: tensor<?x1xbf16>) -> !tenon.scores<@space, bf16> {
  %p:2 = tenon.quantize %x format @bytes : (tensor<?x8xbf16>) -> (tensor<?x8xi8>, tensor<?x2xbf16>)
  %keys = tenon.commit %p#0, %p#1 into @keys at %step
      : (tensor<?x8xi8>, tensor<?x2xbf16>, !tenon.step) -> !tenon.view<@keys>
  %scores = tenon.index_scores %q, %w keys %keys
      : (tensor<?x1x8xbf16>, tensor<?x1xbf16>, !tenon.view<@keys>) -> !tenon.scores<@space, bf16>
  return %scores : !tenon.scores<@space, bf16>
}

// CHECK-LABEL: @body_of_a_generic
// CHECK: arith.constant dense<[5.000000e-01, 3.000000e+00]> : tensor<2xf32>
// CHECK: ^bb0(%[[X:.*]]: f32, %[[T:.*]]: f32, %{{.*}}: f32):
// CHECK-NEXT: %[[C:.*]] = arith.constant 1.500000e+00 : f32
// CHECK-NEXT: %[[FMA:.*]] = math.fma %[[X]], %[[T]], %[[C]] : f32
// CHECK-NEXT: %[[EXP:.*]] = math.exp %[[FMA]] : f32
// CHECK-NEXT: linalg.yield %[[EXP]] : f32
#each = affine_map<(r, c) -> (r, c)>
func.func @body_of_a_generic(%x: tensor<?x2xbf16>) -> tensor<?x2xbf16> {
  %table = arith.constant dense<[0.5, 3.0]> : tensor<2xbf16>
  %y = linalg.generic {indexing_maps = [#each, affine_map<(r, c) -> (c)>, #each],
                       iterator_types = ["parallel", "parallel"]}
      ins(%x, %table : tensor<?x2xbf16>, tensor<2xbf16>) outs(%x : tensor<?x2xbf16>) {
  ^bb0(%in: bf16, %t: bf16, %out: bf16):
    %c = arith.constant 1.5 : bf16
    %fma = math.fma %in, %t, %c : bf16
    %wide = arith.extf %fma : bf16 to f32
    %exp = math.exp %wide : f32
    %narrow = arith.truncf %exp : f32 to bf16
    linalg.yield %narrow : bf16
  } -> tensor<?x2xbf16>
  return %y : tensor<?x2xbf16>
}

// CHECK-LABEL: @bits
// CHECK-NEXT: %[[NARROW:.*]] = arith.truncf %arg0 : tensor<?xf32> to tensor<?xbf16>
// CHECK-NEXT: arith.bitcast %[[NARROW]]
func.func @bits(%x: tensor<?xbf16>) -> tensor<?xi16> {
  %bits = arith.bitcast %x : tensor<?xbf16> to tensor<?xi16>
  return %bits : tensor<?xi16>
}
