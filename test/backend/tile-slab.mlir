// RUN: tenon-opt %s --tenon-tile=target=cpu | FileCheck %s -DBYTES=2
// RUN: tenon-opt %s --tenon-tile=target=sm_90a | FileCheck %s -DBYTES=3

!q = tensor<?x4x64xbf16>
!key = tensor<?x64xbf16>
!weights = tensor<?x4xbf16>
!view = !tenon.view<@keys>
!scores = !tenon.scores<@pairs, bf16>
!picks = !tenon.selection<@pairs, 8>
tenon.row_space @pairs ratio 2
tenon.cache @keys owner "a" append @pairs : tensor<64xbf16>

// Scores live in the slab, whose launches repeat. Only the selection takes room for every row.
// On a GPU the slab also has the best of every few scores.
// CHECK-LABEL: plan.program @indexer
// CHECK-DAG: %[[SLAB:.*]] = plan.bind slab
// CHECK-DAG: %[[PICKS:.*]] = plan.alloc 32 per_row
// CHECK: plan.slab attributes {entry_bytes = [[BYTES]] : i64, {{.*}}ratio = 2 : i64} {
// CHECK-NEXT: plan.launch {{.*}}%[[SLAB]]{{[,)]}}
// CHECK: plan.launch {{.*}}%[[SLAB]], {{.*}}%[[PICKS]]{{[,)]}}
// CHECK-NEXT: }
func.func @indexer(%step: !tenon.step, %q: !q {tenon.name = "q"}, %k: !key {tenon.name = "k"},
                   %w: !weights {tenon.name = "w"}) {
  %keys = tenon.fused segments 64 -> !view {
    %0 = tenon.commit %k into @keys at %step : (!key, !tenon.step) -> !view
    tenon.yield %0 : !view
  }
  %picks = tenon.fused segments 1 -> !picks {
    %scores = tenon.index_scores %q, %w keys %keys : (!q, !weights, !view) -> !scores
    %0 = tenon.top_k %scores : (!scores) -> !picks
    tenon.yield %0 : !picks
  }
  return
}
