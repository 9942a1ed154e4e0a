// The ops that most models are made of. `tenon-decompose` defines each of them in terms of anchors
// and `linalg.generic`, so no target knows them.
#ifndef TENON_LAYER_OPS
#define TENON_LAYER_OPS

include "dialects/tenon/TenonBase.td"
include "mlir/IR/EnumAttr.td"

def Tenon_Activation : I32EnumAttr<"Activation", "activation function", [
    I32EnumAttrCase<"Silu", 0, "silu">, I32EnumAttrCase<"GeluTanh", 1, "gelu_tanh">]> {
  let cppNamespace = "::tenon";
}

def Tenon_Scoring : I32EnumAttr<"Scoring", "router scoring function", [
    I32EnumAttrCase<"SqrtSoftplus", 0, "sqrt_softplus">,
    I32EnumAttrCase<"Sigmoid", 1, "sigmoid">, I32EnumAttrCase<"Softmax", 2, "softmax">]> {
  let cppNamespace = "::tenon";
}

def Tenon_RmsNormOp : Tenon_Op<"rms_norm", [Pure]> {
  let summary = "Scale the last axis to a root mean square of one, then by a weight";
  let description = [{
    `result = (offset + weight) * input / sqrt(mean(input^2) + epsilon)`, over the last axis.

    ```mlir
    %y = tenon.rms_norm %x, %w epsilon 1.0e-6 offset 1.0
        : (tensor<?x4x64xbf16>, tensor<64xbf16>) -> tensor<?x4x64xbf16>
    ```
  }];
  let arguments = (ins Tenon_FloatRows:$input, Tenon_Floats:$weight, F32Attr:$epsilon,
                       DefaultValuedAttr<F32Attr, "0.0f">:$offset);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = [{
    $input `,` $weight `epsilon` $epsilon (`offset` $offset^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_RopeOp : Tenon_Op<"rope", [Pure]> {
  let summary = "Rotate pairs of channels by angles that grow with the position";
  let description = [{
    With `F` frequencies, the `2 * F` channels of the last axis that start at `from` form pairs:
    `(i, i + F)`, or with `adjacent` `(2i, 2i + 1)`. Pair `(u, v)` becomes `(u c - v s, u s + v c)`,
    where `c` and `s` are `magnitude` times the cosine and sine of the float32 product
    `positions[r] * frequencies[i]`. `inverse` negates the angle. Other channels are unchanged.
    With `divisors`, each frequency is first divided by its own.

    ```mlir
    %y = tenon.rope %x at %positions frequencies %f from 448 adjacent inverse
        : (tensor<?x64x512xbf16>, tensor<?xi32>, tensor<32xf32>) -> tensor<?x64x512xbf16>
    ```
  }];
  let arguments = (ins Tenon_FloatRows:$input, Tenon_IndexRows:$positions,
                       Tenon_Floats:$frequencies, Optional<Tenon_Floats>:$divisors,
                       DefaultValuedAttr<I64Attr, "0">:$from,
                       DefaultValuedAttr<F32Attr, "1.0f">:$magnitude, UnitAttr:$adjacent,
                       UnitAttr:$inverse);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = [{
    $input `at` $positions `frequencies` $frequencies (`divisors` $divisors^)? (`from` $from^)?
    (`magnitude` $magnitude^)? (`adjacent` $adjacent^)? (`inverse` $inverse^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_QuantizeOp : Tenon_Op<"quantize", [Pure, Tenon_UsesSymbols]> {
  let summary = "Encode rows in a format";
  let description = [{
    Cuts the last axis into the format's blocks. `codes` has the input's shape, and `scales` one
    element for each block. Their element types are those of the format's planes.

    A `codebook` is a weight or a constant. One of more than 16 entries must ascend. Of two entries
    that are equally near, the first is the code.

    ```mlir
    %codes, %scales = tenon.quantize %x format @fp8_rows
        : (tensor<?x128xbf16>) -> (tensor<?x128xf8E4M3FN>, tensor<?x4xf8E8M0FNU>)
    ```
  }];
  let arguments = (ins Tenon_FloatRows:$input, FlatSymbolRefAttr:$format,
                       Optional<StaticShapeTensorOf<[F32]>>:$codebook);
  let results = (outs Tenon_Rows:$codes, Tenon_Rows:$scales);
  let assemblyFormat = [{
    $input `format` $format (`codebook` $codebook^)? attr-dict `:`
    functional-type(operands, results)
  }];
}

def Tenon_DequantizeOp : Tenon_Op<"dequantize", [Pure, Tenon_UsesSymbols]> {
  let summary = "Decode rows from a format";
  let description = [{
    Applied to the results of a `tenon.quantize`, this is one of the model's quantization points.
    `native` numerics keep it and `exact` numerics remove it.

    ```mlir
    %y = tenon.dequantize %codes, %scales format @fp8_rows
        : (tensor<?x128xf8E4M3FN>, tensor<?x4xf8E8M0FNU>) -> tensor<?x128xbf16>
    ```
  }];
  let arguments = (ins Tenon_Rows:$codes, Tenon_Rows:$scales, FlatSymbolRefAttr:$format,
                       Optional<StaticShapeTensorOf<[F32]>>:$codebook);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = [{
    $codes `,` $scales `format` $format (`codebook` $codebook^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The value that was quantized to make the operands, or null.
    ::mlir::Value getOriginal();
  }];
}

def Tenon_GatedActivationOp : Tenon_Op<"gated_activation", [Pure]> {
  let summary = "Multiply one projection by the activation of another";
  let description = [{
    `result = scale * (activation(gate) * up)`. With a `limit`, `gate` is first capped at it and
    `up` clamped to `[-limit, limit]`. `scale` has the shape of the others without their last axis.

    ```mlir
    %h = tenon.gated_activation silu %gate, %up limit 10.0
        : (tensor<?x384xbf16>, tensor<?x384xbf16>) -> tensor<?x384xbf16>
    ```
  }];
  let arguments = (ins Tenon_Activation:$activation, Tenon_FloatRows:$gate, Tenon_FloatRows:$up,
                       Optional<Tenon_FloatRows>:$scale, OptionalAttr<F32Attr>:$limit);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = [{
    $activation $gate `,` $up (`scale` $scale^)? (`limit` $limit^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_CompressOp : Tenon_Op<"compress", [Pure, Tenon_UsesSymbols]> {
  let summary = "Pool a group of tokens into one vector";
  let description = [{
    `values` and `gates` show two rings whose window is the size of a group and whose rows are
    `[D]`. For each channel, the result is the sum over the window of `softmax(gates) * values`.

    Every row gets a result, and a commit to an append-only cache keeps those that complete a
    group. The rings hold the open group between steps, so a step may end anywhere.

    If groups are `overlapping`, the window is two groups and the rows are `[2 * D]`. The earlier
    group gives the first half of its rows, and the later one the second. The first group of a
    sequence has no earlier one.

    ```mlir
    %z = tenon.compress %values, %gates
        : (!tenon.view<@values>, !tenon.view<@gates>) -> tensor<?x512xbf16>
    ```
  }];
  let arguments = (ins Tenon_ViewType:$values, Tenon_ViewType:$gates, UnitAttr:$overlapping);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = [{
    $values `,` $gates (`overlapping` $overlapping^)? attr-dict `:`
    functional-type(operands, results)
  }];
}

def Tenon_RouterOp : Tenon_Op<"router", [Pure, AttrSizedOperandSegments]> {
  let summary = "Choose each row's experts and weigh them";
  let description = [{
    With `s = scoring(logits)`, `routes` `[rows, P]` lists the `P` experts with the largest
    `s + bias`, in ascending order. Equal values go to the lowest index, and the routes are
    distinct and in range whatever the logits are. `weights` is `scale * s` of those experts, with
    `normalize` divided by their sum plus 1e-20. Routes that are `given` are taken as they are.

    ```mlir
    %routes, %weights = tenon.router sqrt_softplus %logits bias %bias scale 1.5 normalize
        : (tensor<?x384xf32>, tensor<384xf32>) -> (tensor<?x6xi32>, tensor<?x6xf32>)
    ```
  }];
  let arguments = (ins Tenon_Scoring:$scoring, Tenon_FloatRows:$logits,
                       Optional<Tenon_Floats>:$bias, Optional<Tenon_IndexRows>:$given,
                       F32Attr:$scale, UnitAttr:$normalize);
  let results = (outs Tenon_IndexRows:$routes, Tenon_FloatRows:$weights);
  let assemblyFormat = [{
    $scoring $logits (`bias` $bias^)? (`given` $given^)? `scale` $scale
    (`normalize` $normalize^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_ExpertsOp : Tenon_Op<"experts", [Pure, Tenon_UsesSymbols]> {
  let summary = "Sum the outputs of each row's experts";
  let description = [{
    `gate` and `up` are weights `[E, I, K]`, and `down` is `[E, N, I]`. Pick `p` of a row gives
    `down * gated_activation(gate * input, up * input, weights[p])` with the slices `routes[p]`.
    The result is the sum of the picks, in order, and then of `plus`.

    Each product and the activation are rounded to the input's element type. With a `format`, the
    inputs of the products go through it and back.

    ```mlir
    %y = tenon.experts silu %x routes %routes weights %weights gate %w1 up %w3 down %w2
        plus %shared limit 10.0 format @fp8_rows
        : (tensor<?x128xbf16>, tensor<?x3xi32>, tensor<?x3xf32>, tensor<8x64x128xbf16>,
           tensor<8x64x128xbf16>, tensor<8x128x64xbf16>, tensor<?x128xbf16>) -> tensor<?x128xbf16>
    ```
  }];
  let arguments = (ins Tenon_Activation:$activation, Tenon_FloatRows:$input,
                       Tenon_IndexRows:$routes, Tenon_FloatRows:$weights, Tenon_Floats:$gate,
                       Tenon_Floats:$up, Tenon_Floats:$down, Optional<Tenon_FloatRows>:$plus,
                       OptionalAttr<F32Attr>:$limit, OptionalAttr<FlatSymbolRefAttr>:$format);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = [{
    $activation $input `routes` $routes `weights` $weights `gate` $gate `up` $up `down` $down
    (`plus` $plus^)? (`limit` $limit^)? (`format` $format^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

#endif
