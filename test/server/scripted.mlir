// A model that says, at each position, whatever its weights say there.
!logits = tensor<?x2048xf32>

module attributes {tenon.max_context = 2048 : i64} {
  func.func @model(%step: !tenon.step, %tokens: tensor<?xi32> {tenon.name = "tokens"})
      -> (!logits {tenon.name = "logits"}) {
    %positions = tenon.positions %step : (!tenon.step) -> tensor<?xi32>
    %script = tenon.weight [#tenon.source<"script", 0.0, 1.0>] stored f32 : tensor<2048x2048xf32>
    %logits = tenon.gather %script[%positions] : (tensor<2048x2048xf32>, tensor<?xi32>) -> !logits
    return %logits : !logits
  }
}
