// The ops that have schedules of their own. Everything else is fused around them.
#ifndef TENON_ANCHOR_OPS
#define TENON_ANCHOR_OPS

include "dialects/tenon/TenonBase.td"

def Tenon_ContractOp : Tenon_Op<"contract", [Pure]> {
  let summary = "Multiply rows by a weight";
  let description = [{
    With a weight `[N, K]`, the input is `[rows, G * K]` and the result `[rows, N]`. The `g`-th of
    `G` equal parts of the result reads the `g`-th part of the input; usually `G` is 1.

    With `routes` `[rows, P]`, the weight is `[E, N, K]` and the result `[rows, P, N]`: pick `p`
    uses the slice `routes[r, p]`. The input is `[rows, K]`, or `[rows, P, K]`. A route outside the
    weight is clamped to it.

    Sums are float32, in a fixed order. The weight is the result of a `tenon.weight`.
  }];
  let arguments = (ins Tenon_Rows:$input, AnyStaticShapeTensor:$weight,
                       Optional<Tenon_Rows>:$routes);
  let results = (outs Tenon_Rows:$result);
  let assemblyFormat = [{
    $input `,` $weight (`routes` $routes^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_SelectOp : Tenon_Op<"select", [Pure, Tenon_UsesSymbols]> {
  let summary = "Narrow a view to the entries that each row has chosen";
  let description = [{
    The selection must be of single entries, and made for the cache's row space.
  }];
  let arguments = (ins Tenon_ViewType:$view, Tenon_SelectionType:$selection);
  let results = (outs Tenon_ViewType:$result);
  let assemblyFormat = [{
    $view `[` $selection `]` attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_AttentionOp : Tenon_Op<"attention", [Pure, AttrSizedOperandSegments, Tenon_UsesSymbols]> {
  let summary = "One softmax over the visible rows of any number of views";
  let description = [{
    The query and the result are `[rows, H, D]`, and a row of each cache is `[G, D]`. Head `h`
    reads part `h / (H / G)`. `keys[i]` and `values[i]` show the same positions, and may be the
    same view.

    With `z = scale * (q . key)` and `e = exp(z - max z)`, the result is
    `sum(round(e) * value) / (sum(e) + exp(sink[h] - max z))`, where `round` is to the query's
    element type. A row that sees nothing gives zero.
  }];
  let arguments = (ins Tenon_Rows:$query, Variadic<Tenon_ViewType>:$keys,
                       Variadic<Tenon_ViewType>:$values, Optional<AnyStaticShapeTensor>:$sink,
                       F32Attr:$scale);
  let results = (outs Tenon_Rows:$result);
  let assemblyFormat = [{
    $query `keys` `(` $keys `)` `values` `(` $values `)` (`sink` $sink^)? `scale` $scale attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_IndexScoresOp : Tenon_Op<"index_scores", [Pure, Tenon_UsesSymbols]> {
  let summary = "Score the entries that each row can see";
  let description = [{
    The query is `[rows, H, D]`, the weights `[rows, H]`, and a row of the keys `[D]`. Entry `j`
    scores `round(sum_h round(max(0, round(query[h] . key[j])) * weights[h]))`, where `round` is
    to the scores' element type. With `candidates`, only the entries of those blocks are scored.
  }];
  let arguments = (ins Tenon_Rows:$query, Tenon_Rows:$weights, Tenon_ViewType:$keys,
                       Optional<Tenon_SelectionType>:$candidates);
  let results = (outs Tenon_ScoresType:$scores);
  let assemblyFormat = [{
    $query `,` $weights `keys` $keys (`within` $candidates^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_TopKOp : Tenon_Op<"top_k", [Pure]> {
  let summary = "Choose each row's best entries, or blocks of entries";
  let description = [{
    The result's type gives the count and the block size. A block scores as its best visible entry.
    Only finite scores are chosen, `-0` equals `+0`, and equal scores go to the lowest index. With
    `keep_newest`, the block of the newest visible entry is chosen whatever its score.

    Scores that were limited to candidates can give only single entries, without `keep_newest`.
  }];
  let arguments = (ins Tenon_ScoresType:$scores, UnitAttr:$keep_newest);
  let results = (outs Tenon_SelectionType:$selection);
  let assemblyFormat = [{
    $scores (`keep_newest` $keep_newest^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tenon_ToTensorOp : Tenon_Op<"to_tensor", [Pure]> {
  let summary = "Show a selection or scores as a tensor";
  let description = [{
    A selection gives `[rows, count]` of `i32`. Scores give their first entries, in order, and
    minus infinity past the last that was scored.
  }];
  let arguments = (ins AnyTypeOf<[Tenon_SelectionType, Tenon_ScoresType]>:$input);
  let results = (outs Tenon_Rows:$result);
  let assemblyFormat = "$input attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Tenon_FromTensorOp : Tenon_Op<"from_tensor", [Pure, Tenon_UsesSymbols]> {
  let summary = "Take a tensor as a selection or as scores";
  let description = [{
    The inverse of `tenon.to_tensor`. Entries that a row cannot see are ignored. Candidates must
    ascend, without gaps.
  }];
  let arguments = (ins Tenon_Rows:$input);
  let results = (outs AnyTypeOf<[Tenon_SelectionType, Tenon_ScoresType]>:$result);
  let assemblyFormat = "$input attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

#endif
