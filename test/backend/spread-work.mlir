// RUN: tenon-opt %s --tenon-spread-work=target=sm_90a | FileCheck %s
// RUN: tenon-opt %s --tenon-spread-work=target=cpu | FileCheck %s --check-prefix=CPU

!q = tensor<?x1x64xbf16>
!wide = tensor<?x8x512xbf16>
!key = tensor<?x1x512xbf16>
tenon.row_space @tokens ratio 1
tenon.cache @all owner "a" append @tokens : tensor<1x64xbf16>
tenon.cache @large owner "a" append @tokens : tensor<1x512xbf16>
tenon.cache @near owner "a" ring window 4 capacity 11 : tensor<1x64xbf16>

// CHECK-LABEL: @large_shares_are_merged_apart
// CHECK: %[[SUMS:.*]], %[[PEAKS:.*]], %[[TOTALS:.*]] = tenon.partial_attention
// CHECK: %[[MERGED:.*]] = linalg.generic {{.*}} ins(%[[PEAKS]], %[[TOTALS]], %[[SUMS]],
// CHECK: tenon.output %[[MERGED]]
func.func @large_shares_are_merged_apart(%step: !tenon.step<8>, %q: !wide, %k: !key) {
  %v = tenon.commit %k into @large at %step : (!key, !tenon.step<8>) -> !tenon.view<@large>
  %o = tenon.attention %q keys(%v) values(%v) scale 1.0
      : (!wide, !tenon.view<@large>, !tenon.view<@large>) -> !wide
  tenon.output %o as "o" : !wide
  return
}

// On a GPU, the kernel merges small ones itself.
// CHECK-LABEL: @few_rows_share_the_keys
// CHECK: tenon.attention
// CPU-LABEL: @few_rows_share_the_keys
// CPU: tenon.partial_attention
func.func @few_rows_share_the_keys(%step: !tenon.step<8>, %q: !q) {
  %v = tenon.commit %q into @all at %step : (!q, !tenon.step<8>) -> !tenon.view<@all>
  %o = tenon.attention %q keys(%v) values(%v) scale 1.0
      : (!q, !tenon.view<@all>, !tenon.view<@all>) -> !q
  tenon.output %o as "o" : !q
  return
}

// CHECK-LABEL: @short_window_stays_whole
// CHECK: tenon.attention
func.func @short_window_stays_whole(%step: !tenon.step<8>, %q: !q) {
  %v = tenon.commit %q into @near at %step in_place : (!q, !tenon.step<8>) -> !tenon.view<@near>
  %o = tenon.attention %q keys(%v) values(%v) scale 1.0
      : (!q, !tenon.view<@near>, !tenon.view<@near>) -> !q
  tenon.output %o as "o" : !q
  return
}

// CHECK-LABEL: @long_step_stays_whole
// CHECK: tenon.attention
func.func @long_step_stays_whole(%step: !tenon.step, %q: !q) {
  %v = tenon.commit %q into @all at %step : (!q, !tenon.step) -> !tenon.view<@all>
  %o = tenon.attention %q keys(%v) values(%v) scale 1.0
      : (!q, !tenon.view<@all>, !tenon.view<@all>) -> !q
  tenon.output %o as "o" : !q
  return
}

// CHECK-LABEL: @few_long_rows_of_weights
// CHECK-NOT: tenon.contract
// CHECK: linalg.generic {{.*}}"reduction"
// CHECK-NOT: tenon.contract
// CPU-LABEL: @few_long_rows_of_weights
// CPU: tenon.contract
func.func @few_long_rows_of_weights(%step: !tenon.step<8>, %x: tensor<?x16384xbf16>) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : tensor<4x16384xf32>
  %y = tenon.contract %x, %w : (tensor<?x16384xbf16>, tensor<4x16384xf32>) -> tensor<?x4xf32>
  tenon.output %y as "y" : tensor<?x4xf32>
  return
}
