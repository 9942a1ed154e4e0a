// RUN: tenon-opt %s --tenon-inline-layers | FileCheck %s

// CHECK-LABEL: @nested
// CHECK-NEXT: %[[A:.*]] = math.exp %arg0
// CHECK-NEXT: %[[B:.*]] = math.sin %[[A]]
// CHECK-NEXT: return %[[B]]
func.func @nested(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = tenon.layer "outer" -> tensor<?xf32> {
    %a = math.exp %x : tensor<?xf32>
    %b = tenon.layer "inner" -> tensor<?xf32> {
      %c = math.sin %a : tensor<?xf32>
      tenon.yield %c : tensor<?xf32>
    }
    tenon.yield %b : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}
