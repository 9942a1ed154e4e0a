// RUN: tenon-opt %s --tenon-specialize-steps=rows=0 --split-input-file --verify-diagnostics

// expected-error @below {{a model must be exactly one function}}
module {}

// -----

// expected-error @below {{a model needs one block, and a '!tenon.step' as its first argument}}
func.func @model() {
  return
}

// -----

// expected-error @below {{argument 1 needs a 'tenon.name'}}
func.func @model(%step: !tenon.step, %x: tensor<?xf32>) {
  return
}

// -----

// expected-error @below {{argument 1 must be an activation that can be stored}}
func.func @model(%step: !tenon.step, %x: tensor<4xf32> {tenon.name = "x"}) {
  return
}

// -----

// expected-error @below {{result 0 cannot be called "sampled": the name is taken}}
func.func @model(%step: !tenon.step, %x: tensor<?xf32> {tenon.name = "x"})
    -> (tensor<?xf32> {tenon.name = "sampled"}) {
  return %x : tensor<?xf32>
}

// -----

// expected-error @below {{the logits must be one vector of f32 for each row}}
func.func @model(%step: !tenon.step, %x: tensor<?x4xbf16> {tenon.name = "x"})
    -> (tensor<?x4xbf16> {tenon.name = "logits"}) {
  return %x : tensor<?x4xbf16>
}
