// RUN: tenon-opt %s --tenon-decompose --tenon-check-core --split-input-file --verify-diagnostics

// Lanes cannot hold these types, so computing with them would give wrong results.

func.func @doubles(%x: tensor<?xi32>) -> tensor<?xf64> {
  // expected-error @below {{f64}}
  %y = arith.sitofp %x : tensor<?xi32> to tensor<?xf64>
  return %y : tensor<?xf64>
}

// -----

func.func @between_a_word_and_two(%x: tensor<?xi32>) -> tensor<?xi48> {
  // expected-error @below {{i48}}
  %y = arith.extui %x : tensor<?xi32> to tensor<?xi48>
  return %y : tensor<?xi48>
}
