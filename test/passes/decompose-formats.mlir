// RUN: tenon-opt %s --tenon-decompose --tenon-check-core | FileCheck %s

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

tenon.cache @ring owner "a" ring window 2 capacity 2 format @bytes : tensor<2x4xbf16>

// Two equal round trips become one, whose codes never leave its body.
// CHECK-LABEL: @round_trips
// CHECK: %[[BLOCKS:.*]] = tensor.expand_shape %arg0 {{.*}} into tensor<?x2x4xbf16>
// CHECK: %[[PEAKS:.*]] = linalg.generic {{.*}}"reduction"]} ins(%[[BLOCKS]] :
// CHECK: math.absf
// CHECK: %[[SCALES:.*]] = linalg.generic {{.*}} ins(%[[PEAKS]] :
// CHECK: %[[ROUNDED:.*]] = linalg.generic {{.*}} ins(%[[BLOCKS]], %[[SCALES]] :
// CHECK: arith.fptosi
// CHECK-NEXT: arith.sitofp
// CHECK: %[[Y:.*]] = tensor.collapse_shape %[[ROUNDED]]
// CHECK-NEXT: return %[[Y]], %[[Y]]
func.func @round_trips(%x: tensor<?x8xbf16>) -> (tensor<?x8xbf16>, tensor<?x8xbf16>) {
  %p:2 = tenon.quantize %x format @bytes : (tensor<?x8xbf16>) -> (tensor<?x8xi8>, tensor<?x2xbf16>)
  %y = tenon.dequantize %p#0, %p#1 format @bytes
      : (tensor<?x8xi8>, tensor<?x2xbf16>) -> tensor<?x8xbf16>
  %q:2 = tenon.quantize %x format @bytes : (tensor<?x8xbf16>) -> (tensor<?x8xi8>, tensor<?x2xbf16>)
  %z = tenon.dequantize %q#0, %q#1 format @bytes
      : (tensor<?x8xi8>, tensor<?x2xbf16>) -> tensor<?x8xbf16>
  return %y, %z : tensor<?x8xbf16>, tensor<?x8xbf16>
}

// CHECK-LABEL: @decode_only
// CHECK: %[[CODES:.*]] = tensor.expand_shape %arg0
// CHECK: linalg.generic {{.*}} ins(%[[CODES]], %arg1 :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.sitofp
func.func @decode_only(%codes: tensor<?x8xi8>, %scales: tensor<?x2xbf16>) -> tensor<?x8xf32> {
  %y = tenon.dequantize %codes, %scales format @bytes
      : (tensor<?x8xi8>, tensor<?x2xbf16>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: @commit_gets_planes
// CHECK: arith.fptosi
// CHECK-NEXT: linalg.yield
// CHECK: tenon.commit {{.*}} staged : (tensor<?x2x4xi8>, tensor<?x2xbf16>, !tenon.step)
func.func @commit_gets_planes(%step: !tenon.step, %x: tensor<?x8xbf16>) {
  %view = tenon.commit %x into @ring at %step staged
      : (tensor<?x8xbf16>, !tenon.step) -> !tenon.view<@ring>
  return
}
