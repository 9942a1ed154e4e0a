// RUN: tenon-opt %s --tenon-plan-launches=target=sm_90a | FileCheck %s

#few = #plan.grid<blocks = 4, scale = 0, tile = 1, extra = 1>
#most = #plan.grid<blocks = 128, scale = 0, tile = 1, extra = 1>
#all = #plan.grid<blocks = 132, scale = 0, tile = 1, extra = 1>
!p = !tile.ptr

func.func @light(%begin: i32, %end: i32, %span: i32, %block: i32, %scratch: !p, %buffer: !p)
    attributes {tile.threads = 256, tile.scratch_bytes = 16, tile.fused = ["light"], tile.relays} {
  return
}
func.func @heavy(%begin: i32, %end: i32, %span: i32, %block: i32, %scratch: !p, %buffer: !p)
    attributes {tile.threads = 320, tile.scratch_bytes = 16, tile.fused = ["heavy"], tile.relays} {
  return
}
func.func @large(%begin: i32, %end: i32, %span: i32, %block: i32, %scratch: !p, %buffer: !p)
    attributes {tile.threads = 512, tile.scratch_bytes = 16, tile.fused = ["large"]} {
  return
}

// Work that can wait goes to the first launch that leaves multiprocessors free for it. Every launch
// has one block for each.
// CHECK-LABEL: plan.program @spare_cores
// CHECK: plan.launch @{{.*}}(%0) writes [0] grid [#plan.grid<blocks = 132,
// CHECK-NEXT: plan.launch @[[BOTH:.*]](%1, %0) writes [0, 1] grid [#plan.grid<blocks = 132,
// CHECK-NEXT: plan.launch @{{.*}}(%0) writes [0] grid [#plan.grid<blocks = 132,
plan.program @spare_cores max_rows 1 {
  %x = plan.alloc 4
  %y = plan.alloc 4
  plan.launch @light(%y) writes [0] grid [#few]
  plan.launch @heavy(%x) writes [0] grid [#all] {weight_bytes = 1000000}
  plan.launch @heavy(%x) writes [0] grid [#most] {weight_bytes = 1000000}
  plan.launch @heavy(%x) writes [0] grid [#all] {weight_bytes = 1000000}
}

// After a launch of other blocks, a relay starts on an empty chip.
// CHECK-LABEL: plan.program @interrupted
// CHECK: plan.launch @light
// CHECK-NEXT: plan.launch @large{{.*}} overlaps
// CHECK-NEXT: plan.launch @light{{.*}}>]{{$}}
// CHECK-NEXT: plan.launch @light{{.*}} overlaps
plan.program @interrupted max_rows 1 {
  %x = plan.alloc 4
  plan.launch @light(%x) writes [0] grid [#few]
  plan.launch @large(%x) writes [0] grid [#few]
  plan.launch @light(%x) writes [0] grid [#few]
  plan.launch @light(%x) writes [0] grid [#few]
}

// The next launch is started first, and even a block with no work waits for the one before.
// CHECK: func.func @[[BOTH]](
// CHECK: tile.start_next
// CHECK: call @light
// CHECK: call @heavy
// CHECK: tile.await_inputs
// CHECK-NEXT: return
