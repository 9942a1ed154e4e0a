// RUN: tenon-opt %s --split-input-file --verify-diagnostics

func.func @computed_weight(%x: tensor<?x8xf32>, %w: tensor<4x8xf32>) {
  // expected-error @below {{needs the weight to be the result of a 'tenon.weight'}}
  %0 = tenon.contract %x, %w : (tensor<?x8xf32>, tensor<4x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @groups_do_not_divide(%x: tensor<?x24xf32>) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : tensor<4x8xf32>
  // expected-error @below {{cannot multiply rows of 24 by a weight of 4 x 8}}
  %0 = tenon.contract %x, %w : (tensor<?x24xf32>, tensor<4x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @too_few_picks(%x: tensor<?x2x8xf32>, %routes: tensor<?x3xi32>) {
  %w = tenon.weight [#tenon.source<"w", 0.0, 1.0>] stored f32 : tensor<5x4x8xf32>
  // expected-error @below {{needs the input to be 'tensor<?x3x8xf32>'}}
  %0 = tenon.contract %x, %w routes %routes
      : (tensor<?x2x8xf32>, tensor<5x4x8xf32>, tensor<?x3xi32>) -> tensor<?x3x4xf32>
  return
}

// -----

// expected-note @below {{@kv is declared here}}
tenon.cache @kv owner "a" ring window 4 capacity 4 : tensor<1x8xf32>

func.func @narrow_query(%q: tensor<?x2x4xf32>, %kv: !tenon.view<@kv>) {
  // expected-error @below {{needs all rows to be [G, 4] for one G that divides 2}}
  %0 = tenon.attention %q keys(%kv) values(%kv) scale 1.0
      : (tensor<?x2x4xf32>, !tenon.view<@kv>, !tenon.view<@kv>) -> tensor<?x2x4xf32>
  return
}

// -----

tenon.cache @kv owner "a" ring window 4 capacity 4 : tensor<1x8xf32>
tenon.cache @v owner "a" ring window 3 capacity 4 : tensor<1x8xf32>

func.func @values_of_another_window(
    %q: tensor<?x2x8xf32>, %kv: !tenon.view<@kv>, %v: !tenon.view<@v>) {
  // expected-error @below {{pairs views of @kv and @v that show different positions}}
  %0 = tenon.attention %q keys(%kv) values(%v) scale 1.0
      : (tensor<?x2x8xf32>, !tenon.view<@kv>, !tenon.view<@v>) -> tensor<?x2x8xf32>
  return
}

// -----

func.func @attend_to_blocks(
    %keys: !tenon.view<@keys>, %blocks: !tenon.selection<@space, 2, block 4>) {
  // expected-error @below {{needs single entries, not blocks}}
  %0 = tenon.select %keys[%blocks]
      : (!tenon.view<@keys>, !tenon.selection<@space, 2, block 4>) -> !tenon.view<@keys>
  return
}

// -----

tenon.row_space @space ratio 1
// expected-note @below {{@keys is declared here}}
tenon.cache @keys owner "a" append @space : tensor<8xf32>

func.func @scores_of_another_space(
    %q: tensor<?x2x8xf32>, %w: tensor<?x2xf32>, %keys: !tenon.view<@keys>) {
  // expected-error @below {{needs keys in the row space @other}}
  %0 = tenon.index_scores %q, %w keys %keys
      : (tensor<?x2x8xf32>, tensor<?x2xf32>, !tenon.view<@keys>) -> !tenon.scores<@other, f32>
  return
}

// -----

func.func @selection_changes_space(%scores: !tenon.scores<@space, f32>) {
  // expected-error @below {{must select in the row space of its scores}}
  %0 = tenon.top_k %scores : (!tenon.scores<@space, f32>) -> !tenon.selection<@other, 2>
  return
}

// -----

func.func @wrong_count(%picks: !tenon.selection<@space, 2>) {
  // expected-error @below {{needs the tensor to be 'tensor<?x2xi32>'}}
  %0 = tenon.to_tensor %picks : (!tenon.selection<@space, 2>) -> tensor<?x3xi32>
  return
}
