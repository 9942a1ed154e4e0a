// RUN: tenon-opt %s --split-input-file --verify-diagnostics

func.func @field_of_three_bits(%p: !tile.ptr) {
  // expected-error @below {{cannot keep fields of 3 bits in 'vector<8xi32>'}}
  %0 = tile.load %p bits 3 : vector<8xi32>
  return
}

// -----

func.func @field_wider_than_its_lane(%p: !tile.ptr) {
  // expected-error @below {{cannot keep fields of 64 bits in 'i32'}}
  %0 = tile.load %p bits 64 : i32
  return
}

// -----

func.func @narrow_field_in_a_wide_lane(%p: !tile.ptr, %value: i64) {
  // expected-error @below {{cannot keep fields of 32 bits in 'i64'}}
  tile.store %value, %p bits 32 : i64
  return
}

// -----

func.func @half_a_byte(%p: !tile.ptr, %value: i32) {
  // expected-error @below {{moves 4 bits, not a power of two of bytes}}
  tile.store %value, %p bits 4 : i32
  return
}

// -----

func.func @three_bytes(%p: !tile.ptr) {
  // expected-error @below {{moves 24 bits, not a power of two of bytes}}
  %0 = tile.load %p bits 8 : vector<3xi32>
  return
}

// -----

func.func @wgmma_too_wide(%sums: memref<vector<132xf32>>, %matrix: i64, %add: i1) {
  // expected-error @below {{has 264 columns, not a multiple of 8 up to 256}}
  tile.wgmma %sums, %matrix, %matrix, %add {transposed = false} : memref<vector<132xf32>>, i64
  return
}

// -----

func.func @wgmma_between_widths(%sums: memref<vector<6xf32>>, %matrix: i64, %add: i1) {
  // expected-error @below {{has 12 columns, not a multiple of 8 up to 256}}
  tile.wgmma %sums, %matrix, %matrix, %add {transposed = false} : memref<vector<6xf32>>, i64
  return
}

// -----

plan.program @writes_past_its_buffers max_rows 1 {
  %a = plan.alloc 4
  // expected-error @below {{writes buffer 1 of 1}}
  plan.launch @k(%a) writes [1] grid []
}

// -----

plan.program @writes_a_weight max_rows 1 {
  %w = plan.bind weight "w"
  // expected-error @below {{writes a read-only weight}}
  plan.launch @k(%w) writes [0] grid []
}
