// Kernels and the runtime cut the context into the same pages, even if a row space has no cache.
// Here a page has 768 tokens, so 300 tokens take one page of 3,072 bytes, not two of 1,024.

// RUN: tenon compile %s --target cpu -o %t
// RUN: tenon inspect %t --context 300 --json | FileCheck %s
// RUN: tenon compile %s --target cpu --emit tiled | FileCheck %s --check-prefix=KERNEL

// CHECK: "caches":3072,
// KERNEL: arith.constant 768 : i32

!x = tensor<?x1x1xf32>
!view = !tenon.view<@keys>
tenon.row_space @tokens ratio 1
tenon.row_space @triples ratio 3
tenon.cache @keys owner "a" append @tokens : tensor<1x1xf32>

func.func @model(%step: !tenon.step, %x: !x {tenon.name = "x"}) -> (!x {tenon.name = "y"}) {
  %y = tenon.layer "a" -> !x {
    %keys = tenon.commit %x into @keys at %step : (!x, !tenon.step) -> !view
    %mean = tenon.attention %x keys(%keys) values(%keys) scale 1.0 : (!x, !view, !view) -> !x
    tenon.yield %mean : !x
  }
  return %y : !x
}
