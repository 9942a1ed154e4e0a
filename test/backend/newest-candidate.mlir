// The newest entry need not be among the candidates.

// RUN: tenon-opt %s --verify-diagnostics

!x = tensor<?x1x1xf32>
!w = tensor<?x1xf32>
!i = tensor<?x1xi32>
!blocks = !tenon.selection<@tokens, 1, block 4>
!scores = !tenon.scores<@tokens, f32>
tenon.row_space @tokens ratio 1
tenon.cache @keys owner "a" append @tokens : tensor<1xf32>

func.func @model(%step: !tenon.step, %x: !x {tenon.name = "x"}, %w: !w {tenon.name = "w"},
                 %c: !i {tenon.name = "c"})
    -> (!i {tenon.name = "y"}) {
  %y = tenon.layer "a" -> !i {
    %keys = tenon.commit %x into @keys at %step : (!x, !tenon.step) -> !tenon.view<@keys>
    %blocks = tenon.from_tensor %c : (!i) -> !blocks
    %scores = tenon.index_scores %x, %w keys %keys within %blocks
        : (!x, !w, !tenon.view<@keys>, !blocks) -> !scores
    // expected-error @below {{keep the newest}}
    %best = tenon.top_k %scores keep_newest : (!scores) -> !tenon.selection<@tokens, 1>
    %picks = tenon.to_tensor %best : (!tenon.selection<@tokens, 1>) -> !i
    tenon.yield %picks : !i
  }
  return %y : !i
}
