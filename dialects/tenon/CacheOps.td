// Caches, their owners, and the step.
#ifndef TENON_CACHE_OPS
#define TENON_CACHE_OPS

include "dialects/tenon/TenonBase.td"

def Tenon_LayerOp : Tenon_Op<"layer", [RecursiveMemoryEffects, NoRegionArguments]> {
  let summary = "A named part of the model, which may own and read caches";
  let description = [{
    The body runs once and may use any value before it. Layers exist so that `tenon-ownership` can
    tell who commits and who reads; they are inlined afterwards and do not limit fusion.
  }];
  let arguments = (ins StrAttr:$name);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$name (`->` type($results)^)? attr-dict-with-keyword $body";
  let hasVerifier = 1;
}

def Tenon_RowSpaceOp : Tenon_Op<"row_space", [Symbol]> {
  let summary = "Declare a numbering of entries that caches and selections share";
  let description = [{
    Entry `j` stands for the positions `j * ratio` to `j * ratio + ratio - 1`, and the row at
    position `p` sees the entries below `(p + 1) / ratio`. The caches of a space have one owner.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, ConfinedAttr<I64Attr, [IntPositive]>:$ratio);
  let assemblyFormat = "$sym_name `ratio` $ratio attr-dict";
}

def Tenon_CacheOp : Tenon_Op<"cache", [Symbol, Tenon_UsesSymbols]> {
  let summary = "Declare state that each sequence keeps";
  let description = [{
    Only the `owner` layer may commit to the cache, and only it and the `readers` may use a view.

    A cache is append-only, with the entries of the row space `space`, or a ring. The row at
    position `p` sees a ring's positions `p - window + 1` to `p`, and position `p` is stored in
    slot `p mod capacity`. With a `format`, rows are stored packed, and read back decoded and
    rounded to the element type of `row`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrAttr:$owner,
                       DefaultValuedAttr<StrArrayAttr, "{}">:$readers,
                       OptionalAttr<FlatSymbolRefAttr>:$space,
                       DefaultValuedAttr<I64Attr, "0">:$window,
                       DefaultValuedAttr<I64Attr, "0">:$capacity,
                       OptionalAttr<FlatSymbolRefAttr>:$format,
                       TypeAttrOf<AnyStaticShapeTensor>:$row);
  let assemblyFormat = [{
    $sym_name `owner` $owner (`readers` $readers^)? (`append` $space^)?
    (`ring` `window` $window^ `capacity` $capacity)? (`format` $format^)? attr-dict `:` $row
  }];
  let extraClassDeclaration = [{
    bool isRing() { return !getSpace(); }
  }];
  let hasVerifier = 1;
}

def Tenon_PositionsOp : Tenon_Op<"positions", [Pure]> {
  let summary = "Each row's position in its sequence";
  let arguments = (ins Tenon_StepType:$step);
  let results = (outs Tenon_Rows:$result);
  let assemblyFormat = "$step attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Tenon_CommitOp : Tenon_Op<"commit", [Tenon_UsesSymbols]> {
  let summary = "Store this step's rows in a cache and publish a view";
  let description = [{
    The result is the only way to read the cache, and a cache has one commit, so every reader comes
    after the write. An append-only cache keeps the rows that complete an entry, and yields a view
    even if there are none.

    The operand is either the rows, which the cache's format encodes, or one tensor for each plane.
    Only the number of elements in a row matters, not their shape.

    A ring is written `in_place` only if `capacity >= window - 1 + rows`, since the step's first
    row still sees `window - 1` older ones. A `staged` commit leaves the ring alone until
    `tenon.flush`, and readers see the old ring and the staged rows. With neither, the compiler
    chooses.

    `scratch` rows are staged and never flushed, so the ring stays as it was. Attention through
    such a view is not causal: each row sees all of its sequence's rows in this step, and the
    `window - 1` positions before the first of them.
  }];
  let arguments = (ins Variadic<Tenon_Rows>:$rows, FlatSymbolRefAttr:$cache, Tenon_StepType:$step,
                       UnitAttr:$in_place, UnitAttr:$staged, UnitAttr:$scratch);
  let results = (outs Tenon_ViewType:$view);
  let assemblyFormat = [{
    $rows `into` $cache `at` $step (`in_place` $in_place^)? (`staged` $staged^)?
    (`scratch` $scratch^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Tenon_FlushOp : Tenon_Op<"flush"> {
  let summary = "Move staged rows into their ring";
  let description = [{
    Writes each sequence's newest `capacity` rows, so that no slot has two writers. No reader of
    the view may follow.
  }];
  let arguments = (ins Tenon_ViewType:$view);
  let assemblyFormat = "$view attr-dict `:` qualified(type($view))";
}

def Tenon_HistoryOp : Tenon_Op<"history", [Pure, Tenon_UsesSymbols]> {
  let summary = "The rows of a ring that each row sees, oldest first";
  let description = [{
    `result[r, i, c...]` is the ring's row at position `p - window + 1 + i`, or `fill` where that
    is negative. This is how a compressor reaches its open group, and Engram its earlier tokens.
  }];
  let arguments = (ins Tenon_ViewType:$view, DefaultValuedAttr<I64Attr, "0">:$fill);
  let results = (outs Tenon_Rows:$result);
  let assemblyFormat = "$view (`fill` $fill^)? attr-dict `:` functional-type(operands, results)";
}

#endif
