// RUN: tenon-opt %s --tenon-specialize-steps=rows=8,9,0 | FileCheck %s

// Each ring has room for a step of eight rows.
tenon.cache @kv owner "a" ring window 4 capacity 11 : tensor<1x8xf32>
tenon.cache @recent owner "a" ring window 2 capacity 9 : tensor<4xf32>
tenon.row_space @space ratio 1
tenon.cache @all owner "a" append @space : tensor<4xf32>

// CHECK-LABEL: func.func @rows8(%arg0: !tenon.step<8>,
// CHECK-SAME: {tenon.name = "y"}) {
// CHECK: into @kv at %arg0 in_place
// CHECK: into @recent at %arg0 in_place
// CHECK: into @all at %arg0 :
// CHECK-NOT: tenon.flush

// CHECK-LABEL: func.func @rows9(%arg0: !tenon.step<9>,
// CHECK: into @kv at %arg0 staged

// A history is no copy, so its ring must wait for the history's users too.
// CHECK-LABEL: func.func @chunk(%arg0: !tenon.step,
// CHECK-NEXT: %[[KV:.*]] = tenon.commit {{.*}} staged
// CHECK-NEXT: %[[RECENT:.*]] = tenon.commit {{.*}} staged
// CHECK-NEXT: into @all at %arg0 :
// CHECK-NEXT: tenon.history
// CHECK-NEXT: tenon.attention
// CHECK-NEXT: %[[O:.*]] = tenon.attention
// CHECK-NEXT: tenon.flush %[[KV]]
// CHECK-NEXT: tenon.output %[[O]] as "o" :
// CHECK-NEXT: tensor.collapse_shape
// CHECK-NEXT: %[[LOGITS:.*]] = math.exp
// CHECK-NEXT: tenon.flush %[[RECENT]]
// CHECK-NEXT: tenon.output %[[LOGITS]] as "logits" sampled "sampled"
// CHECK-NEXT: return
// CHECK-NOT: func.func
!head = tensor<?x1x8xf32>
func.func @model(%step: !tenon.step, %x: !head {tenon.name = "x"},
                 %y: tensor<?x4xf32> {tenon.name = "y"})
    -> (tensor<?x8xf32> {tenon.name = "logits"}, !head {tenon.name = "o"}) {
  %kv = tenon.commit %x into @kv at %step : (!head, !tenon.step) -> !tenon.view<@kv>
  %recent = tenon.commit %y into @recent at %step
      : (tensor<?x4xf32>, !tenon.step) -> !tenon.view<@recent>
  %all = tenon.commit %y into @all at %step : (tensor<?x4xf32>, !tenon.step) -> !tenon.view<@all>
  %pair = tenon.history %recent : (!tenon.view<@recent>) -> tensor<?x2x4xf32>
  %first = tenon.attention %x keys(%kv) values(%kv) scale 1.0
      : (!head, !tenon.view<@kv>, !tenon.view<@kv>) -> !head
  %o = tenon.attention %first keys(%kv) values(%kv) scale 1.0
      : (!head, !tenon.view<@kv>, !tenon.view<@kv>) -> !head
  %flat = tensor.collapse_shape %pair [[0], [1, 2]] : tensor<?x2x4xf32> into tensor<?x8xf32>
  %logits = math.exp %flat : tensor<?x8xf32>
  return %logits, %o : tensor<?x8xf32>, !head
}
