// RUN: tenon-opt %s --split-input-file --verify-diagnostics --tenon-ownership \
// RUN:   --tenon-inline-layers --tenon-specialize-steps=rows=8 | FileCheck %s

// The draft keeps its own step, and its rows are staged but never flushed.
// CHECK-LABEL: func.func @draft(%{{.*}}: !tenon.step<4>
// CHECK:         tenon.commit {{.*}} staged scratch
// CHECK-NOT:     tenon.flush
// CHECK:         return
tenon.cache @ids owner "a" ring window 2 capacity 9 : tensor<i32>

func.func @model(%step: !tenon.step, %ids: tensor<?xi32> {tenon.name = "tokens"}) {
  return
}

func.func @draft(%step: !tenon.step<4>, %ids: tensor<?xi32> {tenon.name = "tokens"})
    attributes {tenon.draft} {
  tenon.layer "a" {
    %view = tenon.commit %ids into @ids at %step scratch
        : (tensor<?xi32>, !tenon.step<4>) -> !tenon.view<@ids>
    tenon.yield
  }
  return
}

// -----

// expected-note @below {{declared here}}
tenon.cache @ids owner "a" ring window 2 capacity 9 : tensor<i32>

func.func @draft_that_keeps_its_rows(%step: !tenon.step<4>, %ids: tensor<?xi32>)
    attributes {tenon.draft} {
  tenon.layer "a" {
    // expected-error @below {{would keep a draft's rows in @ids}}
    %view = tenon.commit %ids into @ids at %step
        : (tensor<?xi32>, !tenon.step<4>) -> !tenon.view<@ids>
    tenon.yield
  }
  return
}

// -----

tenon.cache @ids owner "a" ring window 2 capacity 9 : tensor<i32>

func.func @flushed_scratch(%step: !tenon.step<4>, %ids: tensor<?xi32>) {
  tenon.layer "a" {
    // expected-note @below {{the commit is here}}
    %view = tenon.commit %ids into @ids at %step staged scratch
        : (tensor<?xi32>, !tenon.step<4>) -> !tenon.view<@ids>
    // expected-error @below {{flushes rows that are scratch}}
    tenon.flush %view : !tenon.view<@ids>
    tenon.yield
  }
  return
}

// -----

tenon.cache @ids owner "a" ring window 2 capacity 9 : tensor<i32>

func.func @scratch_in_a_step_of_any_size(%step: !tenon.step, %ids: tensor<?xi32>) {
  // expected-error @below {{in a step with a limit on its rows}}
  %view = tenon.commit %ids into @ids at %step scratch
      : (tensor<?xi32>, !tenon.step) -> !tenon.view<@ids>
  return
}

// -----

func.func @model(%step: !tenon.step) {
  return
}

// expected-error @below {{a draft's step must have from 1 to 8 rows}}
func.func @draft_one_row_too_long(%step: !tenon.step<9>) attributes {tenon.draft} {
  return
}
