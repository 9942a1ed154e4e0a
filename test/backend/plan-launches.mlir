// RUN: tenon-opt %s --tenon-plan-launches=target=sm_90a | FileCheck %s --check-prefixes=CHECK,GPU
// RUN: tenon-opt %s --tenon-plan-launches=target=cpu | FileCheck %s --implicit-check-not=overlaps

#g = #plan.grid<blocks = 1, scale = 1, tile = 1, extra = 0>
!p = !tile.ptr

func.func @a(%begin: i32, %end: i32, %span: i32, %block: i32, %scratch: !p, %buffer: !p)
    attributes {tile.threads = 32, tile.scratch_bytes = 16, tile.fused = ["a"]} {
  return
}
func.func @b(%begin: i32, %end: i32, %span: i32, %block: i32, %scratch: !p, %buffer: !p)
    attributes {tile.threads = 32, tile.scratch_bytes = 128, tile.fused = ["b"]} {
  return
}
func.func @wide(%begin: i32, %end: i32, %span: i32, %block: i32, %scratch: !p, %buffer: !p)
    attributes {tile.threads = 64, tile.scratch_bytes = 16, tile.fused = ["wide"]} {
  return
}

// CHECK-LABEL: plan.program @independent
// CHECK: plan.launch @[[PACK:.*]](%0, %1) writes [0, 1] grid [#plan.grid<{{.*}}>, #plan.grid<
// CHECK-NEXT: }
plan.program @independent max_rows 8 {
  %x = plan.alloc 4
  %y = plan.alloc 4
  plan.launch @a(%x) writes [0] grid [#g]
  plan.launch @b(%y) writes [0] grid [#g]
}

// CHECK-LABEL: plan.program @two_readers
// CHECK: plan.launch @wide(%0)
// CHECK-NEXT: plan.launch @[[PACK]](%0, %0) writes []
plan.program @two_readers max_rows 8 {
  %x = plan.alloc 4
  plan.launch @wide(%x) writes [0] grid [#g]
  plan.launch @a(%x) writes [] grid [#g]
  plan.launch @b(%x) writes [] grid [#g]
}

// CHECK-LABEL: plan.program @read_after_write
// CHECK: plan.launch @b(%0) writes [0]
// CHECK-NEXT: plan.launch @a(%0) writes []
plan.program @read_after_write max_rows 8 {
  %x = plan.alloc 4
  plan.launch @b(%x) writes [0] grid [#g]
  plan.launch @a(%x) writes [] grid [#g]
}

// CHECK-LABEL: plan.program @write_after_read
// CHECK: plan.launch @b(%0) writes []
// CHECK-NEXT: plan.launch @a(%0) writes [0]
plan.program @write_after_read max_rows 8 {
  %x = plan.alloc 4
  plan.launch @b(%x) writes [] grid [#g]
  plan.launch @a(%x) writes [0] grid [#g]
}

// CHECK-LABEL: plan.program @write_after_write
// CHECK: plan.launch @b(%0)
// CHECK-NEXT: plan.launch @a(%0)
plan.program @write_after_write max_rows 8 {
  %x = plan.alloc 4
  plan.launch @b(%x) writes [0] grid [#g]
  plan.launch @a(%x) writes [0] grid [#g]
}

// CHECK-LABEL: plan.program @different_block_sizes
// CHECK: plan.launch @a(%0)
// CHECK-NEXT: plan.launch @wide(%1)
plan.program @different_block_sizes max_rows 8 {
  %x = plan.alloc 4
  %y = plan.alloc 4
  plan.launch @a(%x) writes [0] grid [#g]
  plan.launch @wide(%y) writes [0] grid [#g]
}

// A long step keeps its order. On a GPU, all launches but the first start early.
// CHECK-LABEL: plan.program @long_step
// CHECK: plan.launch @b(%0) {{.*}}>]{{$}}
// CHECK-NEXT: plan.launch @a(%1)
// GPU-SAME: overlaps
plan.program @long_step max_rows 0 {
  %x = plan.alloc 4
  %y = plan.alloc 4
  plan.launch @b(%x) writes [0] grid [#g]
  plan.launch @a(%y) writes [0] grid [#g]
}

// The packed kernel has the larger scratch, and gives each task its own blocks and buffers.
// CHECK: func.func @[[PACK]](
// CHECK-SAME: tile.fused = ["a", "b"], tile.scratch_bytes = 128
// CHECK: arith.cmpi slt, %arg3,
// CHECK: call @a(%arg0, %arg1, %arg2, %arg3, %arg4, %arg5)
// CHECK: call @b(%arg0, %arg1, %arg2, %{{[0-9]+}}, %arg4, %arg6)
