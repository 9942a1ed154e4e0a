func.func @model(%step: !tenon.step, %x: tensor<?xf32> {tenon.name = "x"})
    -> (tensor<?xf32> {tenon.name = "y"}) {
  return %x : tensor<?xf32>
}
