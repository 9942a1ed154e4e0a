// RUN: tenon-opt %s --split-input-file --verify-diagnostics

func.func @short_norm(%x: tensor<?x8xf32>, %w: tensor<4xf32>) {
  // expected-error @below {{needs the weight to be 'tensor<8xf32>'}}
  %0 = tenon.rms_norm %x, %w epsilon 1.0 : (tensor<?x8xf32>, tensor<4xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @rope_past_the_end(%x: tensor<?x8xf32>, %p: tensor<?xi32>, %f: tensor<2xf32>) {
  // expected-error @below {{cannot rotate 4 channels from 5 of 8}}
  %0 = tenon.rope %x at %p frequencies %f from 5
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<2xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @scale_for_each_channel(%x: tensor<?x8xf32>) {
  // expected-error @below {{needs the scale to be 'tensor<?xf32>'}}
  %0 = tenon.gated_activation silu %x, %x scale %x
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

tenon.cache @v owner "a" ring window 2 capacity 4 : tensor<8xf32>
tenon.cache @g owner "a" ring window 3 capacity 4 : tensor<8xf32>

func.func @two_group_sizes(%v: !tenon.view<@v>, %g: !tenon.view<@g>) {
  // expected-error @below {{needs two rings with one window and one row type}}
  %0 = tenon.compress %v, %g : (!tenon.view<@v>, !tenon.view<@g>) -> tensor<?x8xf32>
  return
}

// -----

func.func @too_many_picks(%x: tensor<?x8xf32>, %b: tensor<8xf32>) {
  // expected-error @below {{cannot choose 9 of 8 experts}}
  %0:2 = tenon.router sigmoid %x bias %b scale 1.0
      : (tensor<?x8xf32>, tensor<8xf32>) -> (tensor<?x9xi32>, tensor<?x9xf32>)
  return
}

// -----

!experts = tensor<3x4x8xf32>

func.func @down_not_transposed(%x: tensor<?x8xf32>, %r: tensor<?x2xi32>, %g: tensor<?x2xf32>) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : tensor<3x4x8xf32>
  // expected-error @below {{needs the down projection to be 'tensor<3x8x4xf32>'}}
  %0 = tenon.experts silu %x routes %r weights %g gate %w up %w down %w
      : (tensor<?x8xf32>, tensor<?x2xi32>, tensor<?x2xf32>, !experts, !experts, !experts) -> tensor<?x8xf32>
  return
}

// -----

func.func @mix_of_one_vector(%x: tensor<?x2x8xf32>) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : tensor<8x8xf32>
  // expected-error @below {{needs the weight to be 'tensor<8x16xf32>'}}
  %0 = tenon.hyper_mix %x, %w epsilon 1.0 : (tensor<?x2x8xf32>, tensor<8x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

!three = tensor<?x3xf32>

func.func @too_few_mixes(%x: tensor<?x8xf32>, %s: tensor<3xf32>, %b: tensor<8xf32>) {
  // expected-error @below {{needs the mixes to be 'tensor<?x15xf32>'}}
  %0:3 = tenon.hyper_sinkhorn %x, %s, %b iterations 2 epsilon 0.0
      : (tensor<?x8xf32>, tensor<3xf32>, tensor<8xf32>) -> (!three, !three, tensor<?x3x3xf32>)
  return
}

// -----

func.func @read_weights_too_many(%x: tensor<?x2x8xf32>, %pre: tensor<?x3xf32>) {
  // expected-error @below {{needs the read weights to be 'tensor<?x2xf32>'}}
  %0 = tenon.hyper_read %x, %pre : (tensor<?x2x8xf32>, tensor<?x3xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @flat_mixing_matrix(%x: tensor<?x2x8xf32>, %y: tensor<?x8xf32>, %post: tensor<?x2xf32>) {
  // expected-error @below {{needs the mixing matrix to be 'tensor<?x2x2xf32>'}}
  %0 = tenon.hyper_write %x, %y, %post, %post
      : (tensor<?x2x8xf32>, tensor<?x8xf32>, tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2x8xf32>
  return
}

// -----

func.func @table_past_i32(%ids: !tenon.view<@ids>) {
  // expected-error @below {{needs positive primes whose sum fits in an i32}}
  %0 = tenon.engram_rows %ids multipliers [3, 5] primes [2147483647, 2] pad 0
      : (!tenon.view<@ids>) -> tensor<?x2xi32>
  return
}

// -----

// expected-note @below {{@ids is declared here}}
tenon.cache @ids owner "a" ring window 2 capacity 9 : tensor<i32>

func.func @history_too_short(%ids: !tenon.view<@ids>) {
  // expected-error @below {{needs a ring of single i32 ids with a window of 3}}
  %0 = tenon.engram_rows %ids multipliers [3, 5, 7] primes [11, 13] pad 0
      : (!tenon.view<@ids>) -> tensor<?x2xi32>
  return
}

// -----

func.func @keys_without_a_value(
    %x: tensor<?x2x8xf32>, %memory: tensor<?x16xf32>, %w: tensor<2x8xf32>) {
  // expected-error @below {{needs the memory to be 'tensor<?x24xf32>'}}
  %0 = tenon.engram_gate %x, %memory, %w, %w epsilon 1.0
      : (tensor<?x2x8xf32>, tensor<?x16xf32>, tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<?x2x8xf32>
  return
}
