// RUN: tenon-opt %s --tenon-check-plan --split-input-file --verify-diagnostics

plan.program @not_placed max_rows 1 {
  // expected-error @below {{has no place in the arena}}
  %a = plan.alloc 4
  plan.launch @k(%a) writes [0] grid []
}

// -----

plan.program @read_and_written_at_once max_rows 1 {
  // expected-note @below {{the buffer}}
  %a = plan.bind cache "kv"
  // expected-error @below {{races on a buffer that it writes}}
  plan.launch @k(%a, %a) writes [1] grid []
}

// -----

plan.program @written_twice_at_once max_rows 1 {
  // expected-note @below {{the buffer}}
  %a = plan.alloc 4 at 0
  // expected-error @below {{races on a buffer that it writes}}
  plan.launch @k(%a, %a) writes [0, 1] grid []
}

// -----

plan.program @never_written max_rows 1 {
  // expected-note @below {{the buffer}}
  %a = plan.alloc 4 at 0
  // expected-error @below {{uses a buffer that was overwritten or never written}}
  plan.launch @k(%a) writes [] grid []
}

// -----

plan.program @last_byte_overwritten max_rows 1 {
  // expected-note @below {{the buffer}}
  %a = plan.alloc 257 at 0
  %b = plan.alloc 4 at 256
  plan.launch @k(%a) writes [0] grid []
  plan.launch @k(%b) writes [0] grid []
  // expected-error @below {{uses a buffer that was overwritten or never written}}
  plan.launch @k(%a) writes [] grid []
}

// -----

plan.program @result_on_top_of_its_input max_rows 1 {
  // expected-note @below {{the buffer}}
  %a = plan.alloc 4 at 0
  %b = plan.alloc 4 at 0
  plan.launch @k(%a) writes [0] grid []
  // expected-error @below {{uses a buffer that was overwritten or never written}}
  plan.launch @k(%a, %b) writes [1] grid []
}

// -----

plan.program @scores_outside_a_slab max_rows 1 {
  // expected-note @below {{the buffer}}
  %scores = plan.bind slab
  // expected-error @below {{uses scores outside the slab that made them}}
  plan.launch @k(%scores) writes [0] grid []
}

// -----

plan.program @scores_of_another_slab max_rows 1 {
  // expected-note @below {{the buffer}}
  %scores = plan.bind slab
  plan.slab attributes {ratio = 1, max_entries = 8, entry_bytes = 2} {
    plan.launch @k(%scores) writes [0] grid []
  }
  plan.slab attributes {ratio = 1, max_entries = 8, entry_bytes = 2} {
    // expected-error @below {{uses scores outside the slab that made them}}
    plan.launch @k(%scores) writes [] grid []
  }
}
