// RUN: tenon-opt %s --tenon-tile=target=cpu | FileCheck %s
// RUN: tenon-opt %s --tenon-tile=target=sm_90a | FileCheck %s

!t = tensor<?x64xbf16>
!w = tensor<64x64xbf16>

// Layers that differ only in their weights share a kernel. Another storage type needs another.
// CHECK-LABEL: plan.program @layers
// CHECK: plan.launch @[[KERNEL:[a-z0-9_]+]](
// CHECK-NEXT: plan.launch @[[KERNEL]](
// CHECK-NOT: @[[KERNEL]](
// CHECK: plan.launch
// CHECK-NOT: @[[KERNEL]](
// CHECK: }
func.func @layers(%step: !tenon.step, %x: !t {tenon.name = "x"}) {
  %a = tenon.weight [#tenon.source<"a", 0.0, 1.0>] stored bf16 : !w
  %b = tenon.weight [#tenon.source<"b", 0.0, 1.0>] stored bf16 : !w
  %c = tenon.weight [#tenon.source<"c", 0.0, 1.0>] stored f8E4M3FN : !w
  %1 = tenon.fused segments 64 -> !t {
    %0 = tenon.contract %x, %a : (!t, !w) -> !t
    tenon.yield %0 : !t
  }
  %2 = tenon.fused segments 64 -> !t {
    %0 = tenon.contract %1, %b : (!t, !w) -> !t
    tenon.yield %0 : !t
  }
  %3 = tenon.fused segments 64 -> !t {
    %0 = tenon.contract %2, %c : (!t, !w) -> !t
    tenon.yield %0 : !t
  }
  return
}
