// Ops on a residual stream of `n` vectors a row, `[rows, n, d]`: hyper-connections and Engram.
// `tenon-decompose` defines them.
#ifndef TENON_STREAM_OPS
#define TENON_STREAM_OPS

include "dialects/tenon/TenonBase.td"

def Tenon_HyperMixOp : Tenon_Op<"hyper_mix", [Pure]> {
  let summary = "Project the normalized stream to the logits of its mixing weights";
  let description = [{
    With `z` the stream's `n` vectors laid end to end, the result is
    `(weight * z) / sqrt(mean(z^2) + epsilon)`.

    ```mlir
    %mixes = tenon.hyper_mix %stream, %fn epsilon 1.0e-20
        : (tensor<?x4x128xbf16>, tensor<24x512xf32>) -> tensor<?x24xf32>
    ```
  }];
  let arguments = (ins Tenon_FloatRows:$stream, Tenon_Floats:$weight, F32Attr:$epsilon);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = [{
    $stream `,` $weight `epsilon` $epsilon attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_HyperSinkhornOp : Tenon_Op<"hyper_sinkhorn", [Pure]> {
  let summary = "Turn logits into the weights that read, write and mix a stream";
  let description = [{
    `mixes` and `base` are cut into parts of `n`, `n` and `n * n`, and part `k` becomes
    `t = scale[k] * mixes + base`. Then `pre = sigmoid(t) + epsilon` and `post = 2 * sigmoid(t)`.

    `comb` `[rows, n, n]` starts as the softmax of `t` over the last axis, plus `epsilon`. It is
    normalized by columns, and then `iterations - 1` times by rows and by columns. Each of these
    steps divides by the sum plus `epsilon`.

    ```mlir
    %pre, %post, %comb = tenon.hyper_sinkhorn %mixes, %scale, %base iterations 20 epsilon 1.0e-6
        : (tensor<?x24xf32>, tensor<3xf32>, tensor<24xf32>)
        -> (tensor<?x4xf32>, tensor<?x4xf32>, tensor<?x4x4xf32>)
    ```
  }];
  let arguments = (ins Tenon_FloatRows:$mixes, Tenon_Floats:$scale, Tenon_Floats:$base,
                       ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<256>]>:$iterations,
                       F32Attr:$epsilon);
  let results = (outs Tenon_FloatRows:$pre, Tenon_FloatRows:$post, Tenon_FloatRows:$comb);
  let assemblyFormat = [{
    $mixes `,` $scale `,` $base `iterations` $iterations `epsilon` $epsilon attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_HyperReadOp : Tenon_Op<"hyper_read", [Pure]> {
  let summary = "Collapse the stream to one vector";
  let description = [{
    `result = sum_i pre[i] * stream[i]`.

    ```mlir
    %x = tenon.hyper_read %stream, %pre
        : (tensor<?x4x128xbf16>, tensor<?x4xf32>) -> tensor<?x128xbf16>
    ```
  }];
  let arguments = (ins Tenon_FloatRows:$stream, Tenon_FloatRows:$pre);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = "$stream `,` $pre attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Tenon_HyperWriteOp : Tenon_Op<"hyper_write", [Pure]> {
  let summary = "Mix the stream and add a sublayer's output to it";
  let description = [{
    `result[j] = post[j] * update + sum_i comb[i, j] * stream[i]`. The first index of `comb` is the
    source.

    ```mlir
    %next = tenon.hyper_write %stream, %y, %post, %comb
        : (tensor<?x4x128xbf16>, tensor<?x128xbf16>, tensor<?x4xf32>, tensor<?x4x4xf32>)
        -> tensor<?x4x128xbf16>
    ```
  }];
  let arguments = (ins Tenon_FloatRows:$stream, Tenon_FloatRows:$update, Tenon_FloatRows:$post,
                       Tenon_FloatRows:$comb);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = [{
    $stream `,` $update `,` $post `,` $comb attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_EngramRowsOp : Tenon_Op<"engram_rows", [Pure, Tenon_UsesSymbols]> {
  let summary = "Hash the last few tokens to rows of a table";
  let description = [{
    `ids` shows a ring whose rows are single `i32` ids, and whose window `N` is the number of
    `multipliers`. Let `c[i]` be the id `i` positions back, or `pad` before the sequence's start.
    The hash of length `m` is the 64-bit xor of `c[i] * multipliers[i]` for `i < m`.

    The result has a column for each of the `primes`, which are dealt in equal runs to the lengths
    `2` to `N`. A column is its hash modulo its prime, plus the sum of the primes before it.

    ```mlir
    %rows = tenon.engram_rows %ids multipliers [7, 11, 13] primes [101, 103, 107, 109] pad 2
        : (!tenon.view<@ids>) -> tensor<?x4xi32>
    ```
  }];
  let arguments = (ins Tenon_ViewType:$ids, DenseI64ArrayAttr:$multipliers,
                       DenseI64ArrayAttr:$primes, I64Attr:$pad);
  let results = (outs Tenon_IndexRows:$result);
  let assemblyFormat = [{
    $ids `multipliers` $multipliers `primes` $primes `pad` $pad attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_EngramGateOp : Tenon_Op<"engram_gate", [Pure]> {
  let summary = "Add a looked-up value to the stream vectors that agree with its keys";
  let description = [{
    `memory` `[rows, (n + 1) * d]` is `n` keys followed by one value. For stream vector `x` and its
    key `k`, let `z = sum(x * query_weight * key_weight * k)`, divided by
    `sqrt(d * (mean(x^2) + epsilon) * (mean(k^2) + epsilon))`. The result is
    `x + sigmoid(copysign(sqrt(max(|z|, 1e-6)), z)) * value`.

    ```mlir
    %next = tenon.engram_gate %stream, %memory, %q_weight, %k_weight epsilon 1.0e-20
        : (tensor<?x4x128xbf16>, tensor<?x640xbf16>, tensor<4x128xbf16>, tensor<4x128xbf16>)
        -> tensor<?x4x128xbf16>
    ```
  }];
  let arguments = (ins Tenon_FloatRows:$stream, Tenon_FloatRows:$memory,
                       Tenon_Floats:$query_weight, Tenon_Floats:$key_weight, F32Attr:$epsilon);
  let results = (outs Tenon_FloatRows:$result);
  let assemblyFormat = [{
    $stream `,` $memory `,` $query_weight `,` $key_weight `epsilon` $epsilon attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

#endif
