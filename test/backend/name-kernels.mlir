// RUN: tenon compile %s --target cpu --emit plan | FileCheck %s

// A kernel is named after its schedule, then after the last part of each member's location.
// CHECK: plan.program @rows8
// CHECK: plan.launch @{{[a-z]+}}_256x128_mlp_up(
// CHECK: plan.launch @{{[a-z]+}}_64x256_down_proj_y(
// CHECK: plan.program @chunk
// CHECK: plan.launch @{{[a-z]+}}_256x128_mlp_up{{(_2)?}}(
func.func @model(%step: !tenon.step, %x: tensor<?x128xbf16> {tenon.name = "x"})
    -> (tensor<?x64xbf16> {tenon.name = "y"}) {
  %up = tenon.weight [#tenon.source<"up", 0.0 : f32, 0.1 : f32>] stored bf16 : tensor<256x128xbf16>
  %down = tenon.weight [#tenon.source<"down", 0.0 : f32, 0.1 : f32>] stored bf16
      : tensor<64x256xbf16>
  %h = tenon.contract %x, %up
      : (tensor<?x128xbf16>, tensor<256x128xbf16>) -> tensor<?x256xbf16> loc("layers.3.mlp.up")
  %y = tenon.contract %h, %down
      : (tensor<?x256xbf16>, tensor<64x256xbf16>) -> tensor<?x64xbf16> loc("layers.3.down-proj")
  return %y : tensor<?x64xbf16>
}
