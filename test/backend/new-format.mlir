// A weight format that exists only in this file is decoded in the contraction's kernel.

// RUN: rm -rf %t && tenon synth %s -o %t
// RUN: tenon compile %s --weights %t --target cpu --emit plan > %t/cpu.mlir
// RUN: tenon compile %s --weights %t --target sm_90a --emit plan > %t/gpu.mlir
// RUN: FileCheck %s --check-prefix=PLAN --implicit-check-not=plan.launch < %t/cpu.mlir
// RUN: FileCheck %s --check-prefixes=PLAN,ONE --implicit-check-not=plan.launch < %t/gpu.mlir
// RUN: FileCheck %s --check-prefix=CPU < %t/cpu.mlir
// RUN: FileCheck %s --check-prefix=GPU < %t/gpu.mlir

// ONE: plan.program @rows1
// ONE: plan.launch
// PLAN: plan.program @rows8
// PLAN: plan.launch
// ONE: plan.program @rows32
// ONE: plan.launch
// PLAN: plan.program @chunk
// PLAN: plan.launch

// CPU: func.func @contract
// CPU-NOT: func.func
// CPU: math.absf
// CPU-NOT: func.func
// CPU: math.fma

// GPU: func.func @stream
// GPU-NOT: func.func
// GPU: math.absf
// GPU-NOT: func.func
// GPU: tile.mma
// GPU: func.func @wgmma
// GPU-NOT: func.func
// GPU: math.absf
// GPU-NOT: func.func
// GPU: tile.wgmma %

// RUN: tenon compile %s --weights %t --target cpu -o %t/model.tenon
// RUN: %tensors write %t/in x:BF16:23x128:0.5,-1,0.25,2,-0.75,1.5,-2
// RUN: tenon eval %t/model.tenon --inputs %t/in --steps 1,3,19 -o %t/out
// RUN: %python %S/Inputs/check_extension.py format %t %t/in %t/out

!x = tensor<?x128xbf16>
!y = tensor<?x40xf32>

// A code stands for its signed square. Scales and offsets cover blocks of different shapes.
tenon.format @squares
    [#tenon.plane<i8, 1, 1>, #tenon.plane<f32, 2, 32>, #tenon.plane<f16, 1, 64>] decode {
^bb0(%code: i8, %scale: f32, %offset: f16):
  %c = arith.sitofp %code : i8 to f32
  %size = math.absf %c : f32
  %square = arith.mulf %c, %size : f32
  %scaled = arith.mulf %square, %scale : f32
  %shift = arith.extf %offset : f16 to f32
  %value = arith.addf %scaled, %shift : f32
  tenon.yield %value : f32
}

func.func @model(%step: !tenon.step, %x: !x {tenon.name = "x"}) -> (!y {tenon.name = "y"}) {
  %w = tenon.weight [#tenon.source<"codes", 0.0, 30.0>, #tenon.source<"scales", 1.0e-4, 3.0e-5>,
                     #tenon.source<"offsets", 0.0, 0.05>] format @squares : tensor<40x128xf32>
  %y = tenon.contract %x, %w : (!x, tensor<40x128xf32>) -> !y
  return %y : !y
}
