// RUN: tenon-opt %s --tenon-fuse | FileCheck %s

!q = tensor<?x1x8xf32>
!view = !tenon.view<@ring>
tenon.cache @ring owner "a" ring window 4 capacity 4 : tensor<1x8xf32>

// The flush depends on the commit alone, but must wait for readers that depend on much more.
// CHECK: tenon.commit
// CHECK: tenon.attention
// CHECK: tenon.attention
// CHECK: tenon.history
// CHECK: tenon.fused
// CHECK-NEXT: tenon.flush
// CHECK-NOT: {{tenon.attention|tenon.history}}
func.func @flush_follows_all_readers(%step: !tenon.step, %q: !q) {
  %v = tenon.commit %q into @ring at %step staged : (!q, !tenon.step) -> !view
  %a = tenon.attention %q keys(%v) values(%v) scale 1.0 : (!q, !view, !view) -> !q
  %b = tenon.attention %a keys(%v) values(%v) scale 1.0 : (!q, !view, !view) -> !q
  %past = tenon.history %v : (!view) -> tensor<?x4x1x8xf32>
  tenon.output %past as "past" : tensor<?x4x1x8xf32>
  tenon.flush %v : !view
  tenon.output %b as "b" : !q
  return
}
