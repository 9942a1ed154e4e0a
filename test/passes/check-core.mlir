// RUN: tenon-opt %s --tenon-check-core --split-input-file --verify-diagnostics

func.func @any_map_within_a_row(%x: tensor<?x8xf32>) {
  %0 = linalg.generic {
      indexing_maps = [affine_map<(r, c) -> (r, 7 - c)>, affine_map<(r, c) -> (r, c)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<?x8xf32>) outs(%x : tensor<?x8xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<?x8xf32>
  return
}

// -----

func.func @reads_the_first_row(%x: tensor<?x8xf32>) {
  // expected-error @below {{mixes rows}}
  %0 = linalg.generic {
      indexing_maps = [affine_map<(r, c) -> (0, c)>, affine_map<(r, c) -> (r, c)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<?x8xf32>) outs(%x : tensor<?x8xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<?x8xf32>
  return
}

// -----

func.func @scatters(%x: tensor<?x8xf32>) {
  // expected-error @below {{must have a loop for each axis of its result}}
  %0 = linalg.generic {
      indexing_maps = [affine_map<(r, c) -> (r, c)>, affine_map<(r, c) -> (r, 7 - c)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<?x8xf32>) outs(%x : tensor<?x8xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<?x8xf32>
  return
}

// -----

func.func @reads_its_outs(%x: tensor<?x8xf32>) {
  // expected-error @below {{can read its 'outs' only to reduce}}
  %0 = linalg.generic {
      indexing_maps = [affine_map<(r, c) -> (r, c)>, affine_map<(r, c) -> (r, c)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<?x8xf32>) outs(%x : tensor<?x8xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %out : f32
  } -> tensor<?x8xf32>
  return
}

// -----

func.func @product(%x: tensor<?x8xf32>, %y: tensor<?xf32>) {
  %one = arith.constant 1.0 : f32
  %init = linalg.fill ins(%one : f32) outs(%y : tensor<?xf32>) -> tensor<?xf32>
  // expected-error @below {{must reduce from a constant 'linalg.fill'}}
  %0 = linalg.generic {
      indexing_maps = [affine_map<(r, c) -> (r, c)>, affine_map<(r, c) -> (r)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x8xf32>) outs(%init : tensor<?xf32>) {
  ^bb0(%in: f32, %out: f32):
    %p = arith.mulf %in, %out : f32
    linalg.yield %p : f32
  } -> tensor<?xf32>
  return
}

// -----

func.func @numbers_the_rows(%x: tensor<?x8xf32>) {
  %0 = linalg.generic {
      indexing_maps = [affine_map<(r, c) -> (r, c)>, affine_map<(r, c) -> (r, c)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<?x8xf32>) outs(%x : tensor<?x8xf32>) {
  ^bb0(%in: f32, %out: f32):
    // expected-error @below {{cannot number the rows; use 'tenon.positions'}}
    %r = linalg.index 0 : index
    linalg.yield %in : f32
  } -> tensor<?x8xf32>
  return
}

// -----

func.func @joins_rows(%x: tensor<?x8xf32>) {
  // expected-error @below {{must rearrange each row of an activation alike}}
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<?x8xf32> into tensor<?xf32>
  return
}

// -----

func.func @stacks_rows(%x: tensor<?x8xf32>) {
  // expected-error @below {{must rearrange each row of an activation alike}}
  %0 = tensor.concat dim(0) %x, %x : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @unknown_op(%x: tensor<?x8xf32>) {
  // expected-error @below {{cannot be compiled; write it as a 'linalg.generic'}}
  %0 = tensor.cast %x : tensor<?x8xf32> to tensor<?x?xf32>
  return
}

// -----

tenon.format @table [#tenon.plane<i8, 1, 1>] decode {
^bb0(%code: i8):
  %table = arith.constant dense<[0.0, 1.0]> : tensor<2xf32>
  %index = arith.index_cast %code : i8 to index
  // expected-error @below {{cannot be used in a generic or a format}}
  %value = tensor.extract %table[%index] : tensor<2xf32>
  tenon.yield %value : f32
}
