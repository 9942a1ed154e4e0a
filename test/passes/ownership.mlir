// RUN: tenon-opt %s --tenon-ownership --split-input-file --verify-diagnostics

tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @declared_reader(%step: !tenon.step, %x: tensor<?x8xf32>) {
  %view = tenon.layer "a" -> !tenon.view<@kv> {
    %own = tenon.commit %x into @kv at %step
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@kv>
    tenon.yield %own : !tenon.view<@kv>
  }
  tenon.layer "b" {
    %rows = tenon.history %view : (!tenon.view<@kv>) -> tensor<?x4x8xf32>
    tenon.yield
  }
  return
}

// -----

// expected-note @below {{@kv is declared here}}
tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @undeclared_reader(%step: !tenon.step, %x: tensor<?x8xf32>) {
  %view = tenon.layer "a" -> !tenon.view<@kv> {
    %own = tenon.commit %x into @kv at %step
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@kv>
    tenon.yield %own : !tenon.view<@kv>
  }
  tenon.layer "c" {
    // expected-error @below {{layer "c" reads @kv but is not among its readers}}
    %rows = tenon.history %view : (!tenon.view<@kv>) -> tensor<?x4x8xf32>
    tenon.yield
  }
  return
}

// -----

// expected-note @below {{@kv is declared here}}
tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @reader_outside_layers(%step: !tenon.step, %x: tensor<?x8xf32>) {
  %view = tenon.layer "a" -> !tenon.view<@kv> {
    %own = tenon.commit %x into @kv at %step
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@kv>
    tenon.yield %own : !tenon.view<@kv>
  }
  // expected-error @below {{an op outside all layers reads @kv}}
  %rows = tenon.history %view : (!tenon.view<@kv>) -> tensor<?x4x8xf32>
  return
}

// -----

// expected-note @below {{@kv is declared here}}
tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @commit_by_a_reader(%step: !tenon.step, %x: tensor<?x8xf32>) {
  tenon.layer "b" {
    // expected-error @below {{layer "b" commits to @kv, which belongs to "a"}}
    %view = tenon.commit %x into @kv at %step
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@kv>
    tenon.yield
  }
  return
}

// -----

tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @second_writer(%step: !tenon.step, %x: tensor<?x8xf32>) {
  tenon.layer "a" {
    // expected-note @below {{the first commit is here}}
    %view = tenon.commit %x into @kv at %step
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@kv>
    // expected-error @below {{layer "a" is a second writer of @kv}}
    %again = tenon.commit %x into @kv at %step
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@kv>
    tenon.yield
  }
  return
}

// -----

// expected-note @below {{@kv is declared here}}
tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @view_from_an_earlier_step(%view: !tenon.view<@kv>) {
  tenon.layer "a" {
    // expected-error @below {{reads @kv through a view that no commit made}}
    %rows = tenon.history %view : (!tenon.view<@kv>) -> tensor<?x4x8xf32>
    tenon.yield
  }
  return
}

// -----

tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @read_after_flush(%step: !tenon.step, %x: tensor<?x8xf32>) {
  tenon.layer "a" {
    %view = tenon.commit %x into @kv at %step staged
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@kv>
    // expected-note @below {{the ring is flushed here}}
    tenon.flush %view : !tenon.view<@kv>
    // expected-error @below {{reads @kv after its staged rows have replaced older ones}}
    %rows = tenon.history %view : (!tenon.view<@kv>) -> tensor<?x4x8xf32>
    tenon.yield
  }
  return
}

// -----

tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @flush_without_staging(%step: !tenon.step, %x: tensor<?x8xf32>) {
  tenon.layer "a" {
    // expected-note @below {{the commit is here}}
    %view = tenon.commit %x into @kv at %step
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@kv>
    // expected-error @below {{flushes rows that were not staged}}
    tenon.flush %view : !tenon.view<@kv>
    tenon.yield
  }
  return
}

// -----

tenon.row_space @space ratio 1
// expected-note @below {{@keys is declared here}}
tenon.cache @keys owner "a" append @space : tensor<8xf32>
// expected-error @below {{the row space @space has two owners, "a" and "b"}}
tenon.cache @entries owner "b" append @space : tensor<8xf32>

// -----

// The two spaces have one ratio, and still number different things.
tenon.row_space @pairs ratio 2
tenon.row_space @other_pairs ratio 2
// expected-note @below {{@keys is declared here}}
tenon.cache @keys owner "a" append @pairs : tensor<8xf32>

func.func @foreign_picks(%step: !tenon.step, %x: tensor<?x8xf32>, %ids: tensor<?x2xi32>) {
  tenon.layer "a" {
    %view = tenon.commit %x into @keys at %step
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@keys>
    // expected-note @below {{the selection is made here}}
    %picks = tenon.from_tensor %ids : (tensor<?x2xi32>) -> !tenon.selection<@other_pairs, 2>
    // expected-error @below {{applies a selection made for @other_pairs to the rows of @keys}}
    %best = tenon.select %view[%picks]
        : (!tenon.view<@keys>, !tenon.selection<@other_pairs, 2>) -> !tenon.view<@keys>
    tenon.yield
  }
  return
}

// -----

tenon.row_space @pairs ratio 2
tenon.row_space @other_pairs ratio 2
// expected-note @below {{@keys is declared here}}
tenon.cache @keys owner "a" append @pairs : tensor<8xf32>

func.func @foreign_blocks(%step: !tenon.step, %x: tensor<?x8xf32>, %ids: tensor<?x2xi32>,
                          %q: tensor<?x1x8xf32>, %w: tensor<?x1xf32>) {
  tenon.layer "a" {
    %view = tenon.commit %x into @keys at %step
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@keys>
    // expected-note @below {{the selection is made here}}
    %picks = tenon.from_tensor %ids : (tensor<?x2xi32>) -> !tenon.selection<@other_pairs, 2>
    // expected-error @below {{applies a selection made for @other_pairs to the rows of @keys}}
    %scores = tenon.index_scores %q, %w keys %view within %picks
        : (tensor<?x1x8xf32>, tensor<?x1xf32>, !tenon.view<@keys>,
           !tenon.selection<@other_pairs, 2>) -> !tenon.scores<@pairs, f32>
    tenon.yield
  }
  return
}

// -----

// Three older rows leave room for eight new ones.
tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @in_place_with_just_enough_room(%step: !tenon.step<8>, %x: tensor<?x8xf32>) {
  tenon.layer "a" {
    %view = tenon.commit %x into @kv at %step in_place
        : (tensor<?x8xf32>, !tenon.step<8>) -> !tenon.view<@kv>
    tenon.yield
  }
  return
}

// -----

// expected-note @below {{ring declared here with 11 slots}}
tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @in_place_with_one_row_too_many(%step: !tenon.step<9>, %x: tensor<?x8xf32>) {
  tenon.layer "a" {
    // expected-error @below {{would overwrite rows still in the window: a step of 9 rows needs 12 slots}}
    %view = tenon.commit %x into @kv at %step in_place
        : (tensor<?x8xf32>, !tenon.step<9>) -> !tenon.view<@kv>
    tenon.yield
  }
  return
}

// -----

// expected-note @below {{ring declared here with 11 slots}}
tenon.cache @kv owner "a" readers ["b"] ring window 4 capacity 11 : tensor<8xf32>

func.func @in_place_without_a_limit(%step: !tenon.step, %x: tensor<?x8xf32>) {
  tenon.layer "a" {
    // expected-error @below {{the step may have any number of rows}}
    %view = tenon.commit %x into @kv at %step in_place
        : (tensor<?x8xf32>, !tenon.step) -> !tenon.view<@kv>
    tenon.yield
  }
  return
}
