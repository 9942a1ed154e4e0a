// RUN: tenon-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{must be either 'append' or a 'ring'}}
tenon.cache @kv owner "a" : tensor<8xf32>

// -----

// expected-error @below {{cannot keep a window of 4 rows in 3 slots}}
tenon.cache @kv owner "a" ring window 4 capacity 3 : tensor<8xf32>

// -----

// expected-error @below {{refers to @space, which is not a 'tenon.row_space'}}
tenon.cache @keys owner "a" append @space : tensor<8xf32>

// -----

// expected-error @below {{needs 'tenon.max_context' to be a count of tokens}}
module attributes {tenon.max_context = 0 : i64} {}

// -----

func.func @layer_yields_nothing() {
  // expected-error @below {{needs its body to be '() -> i32', not '() -> ()'}}
  %0 = tenon.layer "a" -> i32 { tenon.yield }
  return
}

// -----

// expected-note @below {{@kv is declared here}}
tenon.cache @kv owner "a" ring window 4 capacity 4 : tensor<1x8xf32>

func.func @short_rows(%x: tensor<?x7xf32>, %step: !tenon.step) {
  // expected-error @below {{needs rows of 8 x 'f32', not 'tensor<?x7xf32>'}}
  %0 = tenon.commit %x into @kv at %step : (tensor<?x7xf32>, !tenon.step) -> !tenon.view<@kv>
  return
}

// -----

tenon.cache @kv owner "a" ring window 4 capacity 4 : tensor<1x8xf32>

func.func @view_of_another_cache(%x: tensor<?x8xf32>, %step: !tenon.step) {
  // expected-error @below {{must give a view of the cache that it writes}}
  %0 = tenon.commit %x into @kv at %step : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@other>
  return
}

// -----

tenon.row_space @space ratio 1
tenon.cache @keys owner "a" append @space : tensor<8xf32>

func.func @staged_append(%x: tensor<?x8xf32>, %step: !tenon.step) {
  // expected-error @below {{can be 'in_place' or 'staged' only for a ring}}
  %0 = tenon.commit %x into @keys at %step staged
      : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@keys>
  return
}

// -----

tenon.row_space @space ratio 1
// expected-note @below {{@keys is declared here}}
tenon.cache @keys owner "a" append @space : tensor<8xf32>

func.func @history_of_everything(%keys: !tenon.view<@keys>) {
  // expected-error @below {{needs a ring, not an append-only cache}}
  %0 = tenon.history %keys : (!tenon.view<@keys>) -> tensor<?x4x8xf32>
  return
}

// -----

tenon.cache @kv owner "a" ring window 4 capacity 4 : tensor<1x8xf32>

func.func @history_too_long(%kv: !tenon.view<@kv>) {
  // expected-error @below {{needs the result to be 'tensor<?x4x1x8xf32>'}}
  %0 = tenon.history %kv : (!tenon.view<@kv>) -> tensor<?x5x1x8xf32>
  return
}
