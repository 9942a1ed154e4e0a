// V4.1's indexer: 32 heads of 128 channels score FP4 keys, and the best 512 are chosen. It is done
// on eight caches, which together are larger than L2, so read the time of one launch from the profile:
//
//   tenon compile bench/kernels/indexer.mlir --target sm_90a -o indexer.tenon
//   tenon bench indexer.tenon --random-weights 1 --profile -p 0 -d 131072 -d 1048576
//   tenon bench indexer.tenon --random-weights 1 --profile -n 0 -p 4096 -d 129024

!query = tensor<?x32x128xbf16>
!codes = tensor<?x32x128xf4E2M1FN>
!scales = tensor<?x32x4xf8E8M0FNU>
!weights = tensor<?x32xbf16>
!key = tensor<?x128xbf16>
!scores = !tenon.scores<@tokens, bf16>
!best = !tenon.selection<@tokens, 512>
!shown = tensor<?x512xi32>

tenon.format @fp4_rows [#tenon.plane<f4E2M1FN, 1, 1>, #tenon.plane<f8E8M0FNU, 1, 32>] decode {
^bb0(%arg0: f4E2M1FN, %arg1: f8E8M0FNU):
  %0 = arith.extf %arg0 : f4E2M1FN to f32
  %1 = arith.extf %arg1 : f8E8M0FNU to f32
  %2 = arith.mulf %0, %1 : f32
  tenon.yield %2 : f32
} scale {
^bb0(%arg0: f32):
  %cst = arith.constant 7.0529661E-38 : f32
  %cst_0 = arith.constant 0.166666672 : f32
  %c8388607_i32 = arith.constant 8388607 : i32
  %c2139095040_i32 = arith.constant 2139095040 : i32
  %0 = arith.maxnumf %arg0, %cst : f32
  %1 = arith.mulf %0, %cst_0 : f32
  %2 = arith.bitcast %1 : f32 to i32
  %3 = arith.addi %2, %c8388607_i32 : i32
  %4 = arith.andi %3, %c2139095040_i32 : i32
  %5 = arith.bitcast %4 : i32 to f32
  %6 = arith.truncf %5 : f32 to f8E8M0FNU
  tenon.yield %6 : f8E8M0FNU
} encode {
^bb0(%arg0: f32, %arg1: f8E8M0FNU):
  %cst = arith.constant 1.000000e+00 : f32
  %0 = arith.extf %arg1 : f8E8M0FNU to f32
  %1 = arith.divf %cst, %0 : f32
  %2 = arith.mulf %arg0, %1 : f32
  %3 = arith.truncf %2 : f32 to f4E2M1FN
  tenon.yield %3 : f4E2M1FN
}

tenon.row_space @tokens ratio 1
tenon.cache @keys0 owner "indexer" append @tokens format @fp4_rows : tensor<128xbf16>
tenon.cache @keys1 owner "indexer" append @tokens format @fp4_rows : tensor<128xbf16>
tenon.cache @keys2 owner "indexer" append @tokens format @fp4_rows : tensor<128xbf16>
tenon.cache @keys3 owner "indexer" append @tokens format @fp4_rows : tensor<128xbf16>
tenon.cache @keys4 owner "indexer" append @tokens format @fp4_rows : tensor<128xbf16>
tenon.cache @keys5 owner "indexer" append @tokens format @fp4_rows : tensor<128xbf16>
tenon.cache @keys6 owner "indexer" append @tokens format @fp4_rows : tensor<128xbf16>
tenon.cache @keys7 owner "indexer" append @tokens format @fp4_rows : tensor<128xbf16>

func.func @step(%step: !tenon.step, %q: !query {tenon.name = "query"},
                %w: !weights {tenon.name = "weights"}, %k: !key {tenon.name = "key"})
    -> (!shown {tenon.name = "best"}) {
  %result = tenon.layer "indexer" -> !shown {
    %codes, %scales = tenon.quantize %q format @fp4_rows : (!query) -> (!codes, !scales)
    %query = tenon.dequantize %codes, %scales format @fp4_rows : (!codes, !scales) -> !query

    %keys0 = tenon.commit %k into @keys0 at %step : (!key, !tenon.step) -> !tenon.view<@keys0>
    %scores0 = tenon.index_scores %query, %w keys %keys0
        : (!query, !weights, !tenon.view<@keys0>) -> !scores
    %best0 = tenon.top_k %scores0 : (!scores) -> !best
    %shown0 = tenon.to_tensor %best0 : (!best) -> !shown

    %keys1 = tenon.commit %k into @keys1 at %step : (!key, !tenon.step) -> !tenon.view<@keys1>
    %scores1 = tenon.index_scores %query, %w keys %keys1
        : (!query, !weights, !tenon.view<@keys1>) -> !scores
    %best1 = tenon.top_k %scores1 : (!scores) -> !best
    %shown1 = tenon.to_tensor %best1 : (!best) -> !shown

    %keys2 = tenon.commit %k into @keys2 at %step : (!key, !tenon.step) -> !tenon.view<@keys2>
    %scores2 = tenon.index_scores %query, %w keys %keys2
        : (!query, !weights, !tenon.view<@keys2>) -> !scores
    %best2 = tenon.top_k %scores2 : (!scores) -> !best
    %shown2 = tenon.to_tensor %best2 : (!best) -> !shown

    %keys3 = tenon.commit %k into @keys3 at %step : (!key, !tenon.step) -> !tenon.view<@keys3>
    %scores3 = tenon.index_scores %query, %w keys %keys3
        : (!query, !weights, !tenon.view<@keys3>) -> !scores
    %best3 = tenon.top_k %scores3 : (!scores) -> !best
    %shown3 = tenon.to_tensor %best3 : (!best) -> !shown

    %keys4 = tenon.commit %k into @keys4 at %step : (!key, !tenon.step) -> !tenon.view<@keys4>
    %scores4 = tenon.index_scores %query, %w keys %keys4
        : (!query, !weights, !tenon.view<@keys4>) -> !scores
    %best4 = tenon.top_k %scores4 : (!scores) -> !best
    %shown4 = tenon.to_tensor %best4 : (!best) -> !shown

    %keys5 = tenon.commit %k into @keys5 at %step : (!key, !tenon.step) -> !tenon.view<@keys5>
    %scores5 = tenon.index_scores %query, %w keys %keys5
        : (!query, !weights, !tenon.view<@keys5>) -> !scores
    %best5 = tenon.top_k %scores5 : (!scores) -> !best
    %shown5 = tenon.to_tensor %best5 : (!best) -> !shown

    %keys6 = tenon.commit %k into @keys6 at %step : (!key, !tenon.step) -> !tenon.view<@keys6>
    %scores6 = tenon.index_scores %query, %w keys %keys6
        : (!query, !weights, !tenon.view<@keys6>) -> !scores
    %best6 = tenon.top_k %scores6 : (!scores) -> !best
    %shown6 = tenon.to_tensor %best6 : (!best) -> !shown

    %keys7 = tenon.commit %k into @keys7 at %step : (!key, !tenon.step) -> !tenon.view<@keys7>
    %scores7 = tenon.index_scores %query, %w keys %keys7
        : (!query, !weights, !tenon.view<@keys7>) -> !scores
    %best7 = tenon.top_k %scores7 : (!scores) -> !best
    %shown7 = tenon.to_tensor %best7 : (!best) -> !shown

    %sum1 = arith.addi %shown0, %shown1 : !shown
    %sum2 = arith.addi %sum1, %shown2 : !shown
    %sum3 = arith.addi %sum2, %shown3 : !shown
    %sum4 = arith.addi %sum3, %shown4 : !shown
    %sum5 = arith.addi %sum4, %shown5 : !shown
    %sum6 = arith.addi %sum5, %shown6 : !shown
    %sum7 = arith.addi %sum6, %shown7 : !shown
    tenon.yield %sum7 : !shown
  }
  return %result : !shown
}
