// A one-layer language model, with a weight format and an activation that Tenon does not know.
//
//   tenon synth examples/hand-written.mlir -o weights
//   tenon compile examples/hand-written.mlir --weights weights -o model.tenon
//   tenon run model.tenon --prompt "Hello" -n 16

!wide = tensor<?x128xbf16>
!heads = tensor<?x2x64xbf16>
!inner = tensor<?x256xbf16>
!logits = tensor<?x384xf32>
#each = affine_map<(row, column) -> (row, column)>

module attributes {tenon.max_context = 2048 : i64, tenon.end_tokens = array<i32: 1>} {
  // Signed bytes with a bfloat16 scale for each 32 values. Kernels inline the expression.
  tenon.format @int8 [#tenon.plane<i8, 1, 1>, #tenon.plane<bf16, 1, 32>] decode {
  ^bb0(%code: i8, %scale: bf16):
    %c = arith.sitofp %code : i8 to f32
    %s = arith.extf %scale : bf16 to f32
    %value = arith.mulf %c, %s : f32
    tenon.yield %value : f32
  }

  // A window of 32 tokens. Seven more slots let a step of up to 8 rows write it in place.
  tenon.cache @keys owner "block" ring window 32 capacity 39 : tensor<1x64xbf16>
  tenon.cache @values owner "block" ring window 32 capacity 39 : tensor<1x64xbf16>

  func.func @model(%step: !tenon.step, %tokens: tensor<?xi32> {tenon.name = "tokens"})
      -> (!logits {tenon.name = "logits"}) {
    %c0 = arith.constant 0 : index
    %rows = tensor.dim %tokens, %c0 : tensor<?xi32>
    %positions = tenon.positions %step : (!tenon.step) -> tensor<?xi32>
    %frequencies = arith.constant dense<[1.0, 0.25, 0.0625, 0.015625]> : tensor<4xf32>

    // The numbers after a name are the mean and deviation that `tenon synth` draws from.
    %table = tenon.weight [#tenon.source<"embed", 0.0, 0.1>] stored bf16 : tensor<384x128xbf16>
    %h = tenon.gather %table[%tokens] : (tensor<384x128xbf16>, tensor<?xi32>) -> !wide

    %out = tenon.layer "block" -> !wide {
      %norm = tenon.weight [#tenon.source<"norm", 1.0, 0.1>] stored bf16 : tensor<128xbf16>
      %wq = tenon.weight [#tenon.source<"wq", 0.0, 0.09>] stored bf16 : tensor<128x128xbf16>
      %wk = tenon.weight [#tenon.source<"wk", 0.0, 0.09>] stored bf16 : tensor<64x128xbf16>
      %wv = tenon.weight [#tenon.source<"wv", 0.0, 0.09>] stored bf16 : tensor<64x128xbf16>
      %x = tenon.rms_norm %h, %norm epsilon 1.0e-6 : (!wide, tensor<128xbf16>) -> !wide
      %q = tenon.contract %x, %wq : (!wide, tensor<128x128xbf16>) -> !wide
      %k = tenon.contract %x, %wk : (!wide, tensor<64x128xbf16>) -> tensor<?x64xbf16>
      %v = tenon.contract %x, %wv : (!wide, tensor<64x128xbf16>) -> tensor<?x64xbf16>

      %q_heads = tensor.expand_shape %q [[0], [1, 2]] output_shape [%rows, 2, 64] : !wide into !heads
      %query = tenon.rope %q_heads at %positions frequencies %frequencies
          : (!heads, tensor<?xi32>, tensor<4xf32>) -> !heads
      %key = tenon.rope %k at %positions frequencies %frequencies
          : (tensor<?x64xbf16>, tensor<?xi32>, tensor<4xf32>) -> tensor<?x64xbf16>
      %keys = tenon.commit %key into @keys at %step
          : (tensor<?x64xbf16>, !tenon.step) -> !tenon.view<@keys>
      %values = tenon.commit %v into @values at %step
          : (tensor<?x64xbf16>, !tenon.step) -> !tenon.view<@values>
      %o = tenon.attention %query keys(%keys) values(%values) scale 0.125
          : (!heads, !tenon.view<@keys>, !tenon.view<@values>) -> !heads
      %attended = tensor.collapse_shape %o [[0], [1, 2]] : !heads into !wide

      %up = tenon.weight [#tenon.source<"up.codes", 0.0, 40.0>,
                          #tenon.source<"up.scales", 0.002, 0.0004>]
          format @int8 : tensor<256x128xbf16>
      %down = tenon.weight [#tenon.source<"down", 0.0, 0.06>] stored bf16 : tensor<128x256xbf16>
      %u = tenon.contract %x, %up : (!wide, tensor<256x128xbf16>) -> !inner

      // A squared ReLU, which becomes the epilogue of the product above.
      %empty = tensor.empty(%rows) : !inner
      %active = linalg.generic {indexing_maps = [#each, #each],
                                iterator_types = ["parallel", "parallel"]}
          ins(%u : !inner) outs(%empty : !inner) {
      ^bb0(%in: bf16, %unused: bf16):
        %zero = arith.constant 0.0 : f32
        %exact = arith.extf %in : bf16 to f32
        %positive = arith.maxnumf %exact, %zero : f32
        %square = arith.mulf %positive, %positive : f32
        %rounded = arith.truncf %square : f32 to bf16
        linalg.yield %rounded : bf16
      } -> !inner
      %transformed = tenon.contract %active, %down : (!inner, tensor<128x256xbf16>) -> !wide

      %branches = arith.addf %attended, %transformed : !wide
      %sum = arith.addf %h, %branches : !wide
      tenon.yield %sum : !wide
    }

    %logits = tenon.contract %out, %table : (!wide, tensor<384x128xbf16>) -> !logits
    return %logits : !logits
  }
}
