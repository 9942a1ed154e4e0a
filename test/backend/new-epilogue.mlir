// An epilogue that exists only in this file lands in the contraction's kernel.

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

// CPU: math.fma
// CPU-NOT: func.func
// CPU: math.sin

// GPU: tile.mma
// GPU-NOT: func.func
// GPU: math.sin
// GPU: tile.wgmma
// GPU-NOT: func.func
// GPU: math.sin

// RUN: tenon compile %s --weights %t --target cpu -o %t/model.tenon
// RUN: %tensors write %t/in x:BF16:23x128:0.5,-1,0.25,2,-0.75,1.5,-2
// RUN: tenon eval %t/model.tenon --inputs %t/in --steps 1,3,19 -o %t/out
// RUN: %python %S/Inputs/check_extension.py epilogue %t %t/in %t/out

!x = tensor<?x128xbf16>
!y = tensor<?x40xf32>
#each = affine_map<(row, column) -> (row, column)>

func.func @model(%step: !tenon.step, %x: !x {tenon.name = "x"}) -> (!y {tenon.name = "y"}) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 0.1>] stored bf16 : tensor<40x128xbf16>
  %bias = tenon.weight [#tenon.source<"bias", 0.0, 1.0>] stored f32 : tensor<40xf32>
  %product = tenon.contract %x, %w : (!x, tensor<40x128xbf16>) -> !y
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !x
  %empty = tensor.empty(%rows) : !y
  %y = linalg.generic {indexing_maps = [#each, affine_map<(row, column) -> (column)>, #each],
                       iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : !y, tensor<40xf32>) outs(%empty : !y) {
  ^bb0(%sum: f32, %shift: f32, %unused: f32):
    %wave = math.sin %sum : f32
    %shifted = arith.addf %wave, %shift : f32
    linalg.yield %shifted : f32
  } -> !y
  return %y : !y
}
