// The ops that passes add on the way to kernels. A model does not use them.
#ifndef TENON_KERNEL_OPS
#define TENON_KERNEL_OPS

include "dialects/tenon/TenonBase.td"

def Tenon_OutputOp : Tenon_Op<"output"> {
  let summary = "Hand the wanted rows to the caller";
  let description = [{
    Takes the place of a result of the function. With `sampled`, the rows are logits, and the
    output of that name gets a token drawn from each.
  }];
  let arguments = (ins Tenon_Rows:$rows, StrAttr:$name, OptionalAttr<StrAttr>:$sampled);
  let assemblyFormat = "$rows `as` $name (`sampled` $sampled^)? attr-dict `:` type($rows)";
}

def Tenon_PartialAttentionOp : Tenon_Op<"partial_attention", [Pure, SameVariadicOperandSize]> {
  let summary = "Attention over each of `S` shares of the keys, not yet normalized";
  let description = [{
    Lets a step of a few rows fill the chip. For each share, `peaks` `[rows, H, S]` is the largest
    `z`, or minus infinity if the share is empty. `totals` `[rows, H, S]` is `sum(e)` and `sums`
    `[rows, H, S, D]` is `sum(round(e) * value)`, both relative to that peak. The shares depend on
    the row's position alone.
  }];
  let arguments = (ins Tenon_Rows:$query, Variadic<Tenon_ViewType>:$keys,
                       Variadic<Tenon_ViewType>:$values, F32Attr:$scale);
  let results = (outs Tenon_Rows:$sums, Tenon_Rows:$peaks, Tenon_Rows:$totals);
  let assemblyFormat = [{
    $query `keys` `(` $keys `)` `values` `(` $values `)` `scale` $scale attr-dict `:`
    functional-type(operands, results)
  }];
}

def Tenon_FusedOp : Tenon_Op<"fused", [RecursiveMemoryEffects, NoRegionArguments]> {
  let summary = "Ops that one kernel carries out together";
  let description = [{
    The body holds at most one kind of anchor. The ops before it are its prologue, and those after
    it its epilogue. Every tensor from the anchor on can be cut into `segments` pieces a row, such
    that a piece depends only on the same piece of the others.
  }];
  let arguments = (ins I64Attr:$segments);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`segments` $segments (`->` type($results)^)? attr-dict-with-keyword $body";
}

#endif
