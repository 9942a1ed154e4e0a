// RUN: tenon-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{needs its decode expression to be '(i8) -> f32', not '(i8) -> i8'}}
tenon.format @raw [#tenon.plane<i8, 1, 1>] decode {
^bb0(%code: i8):
  tenon.yield %code : i8
}

// -----

// expected-error @below {{a plane cannot hold 'i7'}}
#seven_bits = #tenon.plane<i7, 1, 1>

// -----

// expected-error @below {{can encode only to a code for each value and a scale for each block of a row}}
tenon.format @bytes [#tenon.plane<i8, 1, 1>, #tenon.plane<f32, 32, 32>] decode {
^bb0(%code: i8, %scale: f32):
  tenon.yield %scale : f32
} scale {
^bb0(%peak: f32):
  tenon.yield %peak : f32
} encode {
^bb0(%value: f32, %scale: f32):
  %code = arith.fptosi %value : f32 to i8
  tenon.yield %code : i8
}

// -----

func.func @no_storage() {
  // expected-error @below {{needs either a 'format' or a 'stored' type}}
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] : tensor<32xf32>
  return
}

// -----

tenon.format @bytes [#tenon.plane<i8, 1, 1>, #tenon.plane<f32, 1, 32>] decode {
^bb0(%code: i8, %scale: f32):
  tenon.yield %scale : f32
}

func.func @missing_plane() {
  // expected-error @below {{has 1 sources, but @bytes needs 2}}
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] format @bytes : tensor<32xf32>
  return
}

// -----

func.func @unknown_format() {
  // expected-error @below {{refers to @bytes, which is not a 'tenon.format'}}
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] format @bytes : tensor<32xf32>
  return
}

// -----

// expected-note @below {{@bytes is declared here}}
tenon.format @bytes [#tenon.plane<i8, 1, 1>, #tenon.plane<f32, 1, 32>] decode {
^bb0(%code: i8, %scale: f32):
  tenon.yield %scale : f32
}

func.func @no_encoder(%x: tensor<?x32xf32>) {
  // expected-error @below {{needs a format with an encoder}}
  %0:2 = tenon.quantize %x format @bytes : (tensor<?x32xf32>) -> (tensor<?x32xi8>, tensor<?x1xf32>)
  return
}

// -----

// expected-note @below {{@bytes is declared here}}
tenon.format @bytes [#tenon.plane<i8, 1, 1>, #tenon.plane<f32, 1, 32>] decode {
^bb0(%code: i8, %scale: f32):
  tenon.yield %scale : f32
} scale {
^bb0(%peak: f32):
  tenon.yield %peak : f32
} encode {
^bb0(%value: f32, %scale: f32):
  %code = arith.fptosi %value : f32 to i8
  tenon.yield %code : i8
}

func.func @ragged_block(%x: tensor<?x48xf32>) {
  // expected-error @below {{cannot cut 48 values into blocks of 32}}
  %0:2 = tenon.quantize %x format @bytes : (tensor<?x48xf32>) -> (tensor<?x48xi8>, tensor<?x1xf32>)
  return
}

// -----

tenon.format @bytes [#tenon.plane<i8, 1, 1>, #tenon.plane<f32, 1, 32>] decode {
^bb0(%code: i8, %scale: f32):
  tenon.yield %scale : f32
} scale {
^bb0(%peak: f32):
  tenon.yield %peak : f32
} encode {
^bb0(%value: f32, %scale: f32):
  %code = arith.fptosi %value : f32 to i8
  tenon.yield %code : i8
}

func.func @one_scale_short(%codes: tensor<?x64xi8>, %scales: tensor<?x1xf32>) {
  // expected-error @below {{needs the scales to be 'tensor<?x2xf32>'}}
  %0 = tenon.dequantize %codes, %scales format @bytes
      : (tensor<?x64xi8>, tensor<?x1xf32>) -> tensor<?x64xf32>
  return
}

// -----

func.func @gather_drops_an_axis(%table: tensor<9x4xf32>, %ids: tensor<?x2xi32>) {
  // expected-error @below {{needs the result to be 'tensor<?x2x4xf32>'}}
  %0 = tenon.gather %table[%ids] : (tensor<9x4xf32>, tensor<?x2xi32>) -> tensor<?x4xf32>
  return
}

// -----

// expected-error @below {{needs a 'read' expression for planes that do not fill bytes evenly}}
tenon.format @odd [#tenon.plane<i3, 1, 1>] decode {
^bb0(%code: i3):
  %value = arith.uitofp %code : i3 to f32
  tenon.yield %value : f32
}

// -----

// expected-error @below {{needs codes of up to 8 bits, and an entry of its codebook for each}}
tenon.format @short [#tenon.plane<i4, 1, 1>] codebook 15 decode {
^bb0(%entry: f32):
  tenon.yield %entry : f32
}

// -----

tenon.format @table [#tenon.plane<i4, 1, 1>] codebook 16 decode {
^bb0(%entry: f32):
  tenon.yield %entry : f32
}

func.func @short_codebook() {
  // expected-error @below {{needs its last source, the codebook, to be 'tensor<16xf32>'}}
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>, #tenon.source<"map", 0.0, 1.0>] format @table
      stored tuple<tensor<16xui8>, tensor<8xf32>> : tensor<32xf32>
  return
}

// -----

tenon.format @second [#tenon.plane<f32, 1, 1>] decode {
^bb0(%value: f32):
  tenon.yield %value : f32
} read {
^bb0(%row: i32, %column: i32, %width: i32):
  %index = arith.extsi %column : i32 to i64
  %value = tenon.read 1[%index] : f32
  tenon.yield %value : f32
}

func.func @reads_past_the_sources() {
  // expected-error @below {{has 1 sources, but @second needs 2}}
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] format @second stored tuple<tensor<32xf32>>
      : tensor<32xf32>
  return
}
