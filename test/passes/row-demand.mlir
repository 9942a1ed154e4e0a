// RUN: tenon-opt %s --tenon-row-demand | FileCheck %s

!head = tensor<?x1x8xf32>
tenon.cache @near owner "a" ring window 4 capacity 4 : tensor<1x8xf32>
tenon.cache @far owner "a" ring window 10 capacity 10 : tensor<1x8xf32>
tenon.row_space @space ratio 1
tenon.cache @all owner "a" append @space : tensor<8xf32>

// Each window reaches further back, and a flush covers the rows that were staged.
// CHECK-LABEL: @windows_add_up
// CHECK-NEXT: math.exp {{.*}}reach = 12 :
// CHECK-NEXT: into @far {{.*}}reach = 12 :
// CHECK-NEXT: tenon.attention {{.*}}reach = 3 :
// CHECK-NEXT: tenon.flush {{.*}}reach = 12 :
// CHECK-NEXT: into @near {{.*}}reach = 3 :
// CHECK-NEXT: tenon.history {{.*}}reach = 0 :
// CHECK-NEXT: tenon.output {{.*}}reach = 0 :
func.func @windows_add_up(%step: !tenon.step, %x: !head) {
  %key = math.exp %x : !head
  %far = tenon.commit %key into @far at %step staged : (!head, !tenon.step) -> !tenon.view<@far>
  %o = tenon.attention %x keys(%far) values(%far) scale 1.0
      : (!head, !tenon.view<@far>, !tenon.view<@far>) -> !head
  tenon.flush %far : !tenon.view<@far>
  %near = tenon.commit %o into @near at %step : (!head, !tenon.step) -> !tenon.view<@near>
  %last = tenon.history %near : (!tenon.view<@near>) -> tensor<?x4x1x8xf32>
  tenon.output %last as "last" : tensor<?x4x1x8xf32>
  return
}

// An append-only cache needs all rows, and a ring that nobody reads yet its last window. Scores
// exist once, so their users share the largest reach.
// CHECK-LABEL: @state_to_keep
// CHECK-NEXT: math.exp %arg1 :
// CHECK-NEXT: into @all at %arg0 :
// CHECK-NEXT: tenon.index_scores {{.*}}reach = 3 :
// CHECK-NEXT: tenon.top_k {{.*}}reach = 3 :
// CHECK-NEXT: tenon.to_tensor {{.*}}reach = 0 :
// CHECK-NEXT: tenon.output
// CHECK-NEXT: tenon.to_tensor {{.*}}reach = 3 :
// CHECK-NEXT: into @near {{.*}}reach = 3 :
func.func @state_to_keep(%step: !tenon.step, %x: !head, %w: tensor<?x1xf32>) {
  %key = math.exp %x : !head
  %all = tenon.commit %key into @all at %step : (!head, !tenon.step) -> !tenon.view<@all>
  %scores = tenon.index_scores %x, %w keys %all
      : (!head, tensor<?x1xf32>, !tenon.view<@all>) -> !tenon.scores<@space, f32>
  %best = tenon.top_k %scores : (!tenon.scores<@space, f32>) -> !tenon.selection<@space, 2>
  %picks = tenon.to_tensor %best : (!tenon.selection<@space, 2>) -> tensor<?x2xi32>
  tenon.output %picks as "picks" : tensor<?x2xi32>
  %first = tenon.to_tensor %scores : (!tenon.scores<@space, f32>) -> tensor<?x8xf32>
  %near = tenon.commit %first into @near at %step
      : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@near>
  return
}

// CHECK-LABEL: @few_rows
// CHECK-NOT: tenon.reach
func.func @few_rows(%step: !tenon.step<8>, %x: !head) {
  tenon.output %x as "x" : !head
  return
}
