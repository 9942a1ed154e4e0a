// RUN: tenon-opt %s --tenon-plan-memory | FileCheck %s
// RUN: tenon-opt %s --tenon-plan-memory --tenon-check-plan -o /dev/null

// CHECK-LABEL: @dead_space_is_reused
// CHECK-NEXT: plan.alloc 4096 at 0
// CHECK-NEXT: plan.alloc 4096 at 4096
// CHECK-NEXT: plan.alloc 4096 at 0
plan.program @dead_space_is_reused max_rows 8 {
  %a = plan.alloc 4096
  %b = plan.alloc 4096
  %c = plan.alloc 4096
  plan.launch @k(%a) writes [0] grid []
  plan.launch @k(%a, %b) writes [1] grid []
  plan.launch @k(%b, %c) writes [1] grid []
}

// CHECK-LABEL: @gap_too_small
// CHECK: plan.alloc 4097 at 8192
plan.program @gap_too_small max_rows 8 {
  %a = plan.alloc 4096
  %b = plan.alloc 4096
  %c = plan.alloc 4097
  plan.launch @k(%a) writes [0] grid []
  plan.launch @k(%a, %b) writes [1] grid []
  plan.launch @k(%b, %c) writes [1] grid []
}

// CHECK-LABEL: @per_row_buffers_lie_apart
// CHECK-NEXT: plan.alloc 6 at 0
// CHECK-NEXT: plan.alloc 6 per_row at 0
// CHECK-NEXT: plan.alloc 6 per_row at 6
plan.program @per_row_buffers_lie_apart max_rows 0 {
  %a = plan.alloc 6
  %b = plan.alloc 6 per_row
  %c = plan.alloc 6 per_row
  plan.launch @k(%a, %b, %c) writes [0, 1, 2] grid []
}

// The slab's next round reads %a again.
// CHECK-LABEL: @slab_keeps_its_inputs
// CHECK-NEXT: plan.alloc 4096 at 0
// CHECK-NEXT: plan.alloc 4096 at 4096
plan.program @slab_keeps_its_inputs max_rows 8 {
  %a = plan.alloc 4096
  %b = plan.alloc 4096
  plan.launch @k(%a) writes [0] grid []
  plan.slab attributes {ratio = 1, max_entries = 8, entry_bytes = 2} {
    plan.launch @k(%a) writes [] grid []
    plan.launch @k(%b) writes [0] grid []
  }
}
