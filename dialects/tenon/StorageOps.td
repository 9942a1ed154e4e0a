// Formats and weights.
#ifndef TENON_STORAGE_OPS
#define TENON_STORAGE_OPS

include "dialects/tenon/TenonBase.td"

def Tenon_YieldOp : Tenon_Op<"yield", [Pure, Terminator]> {
  let summary = "End a region with its results";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Tenon_FormatOp : Tenon_Op<"format", [Symbol, IsolatedFromAbove]> {
  let summary = "Declare how values are stored";
  let description = [{
    A format is a list of planes and a `decode` expression, which takes the element of each plane
    that covers a value and yields that value in float32. Kernels inline the expression, so a new
    format needs no new kernel. Beside the types of checkpoints, a plane may hold `i2` to `i6`.

    With `codebook N`, the first plane holds indices into a table of `N` float32 entries, and
    `decode` takes the entry. The table is a weight's last source, or an operand.

    Each plane is usually a tensor of its own, with narrow elements from the low bits up. A `read`
    expression finds them in any other layout. It takes the row and the column of a value and the
    width of the rows, all `i32`, and yields the element of each plane. A contraction applies it
    once, while the weights load.

    Activations and caches need an encoder as well. Such a format has a plane of codes and a plane
    of scales, one for each block of a row. `scale` takes a block's largest magnitude and yields
    its scale. `encode` takes a value and that scale and yields the code, or with a codebook the
    float32 whose nearest entry is the code.

    `arith.truncf` to an 8-bit or 4-bit float rounds to nearest even and saturates. To `f8E8M0FNU`
    it keeps the exponent.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypedArrayAttrBase<Tenon_PlaneAttr, "planes">:$planes,
                       DefaultValuedAttr<I64Attr, "0">:$codebook);
  let regions = (region SizedRegion<1>:$decode, MaxSizedRegion<1>:$scale,
                        MaxSizedRegion<1>:$encode, MaxSizedRegion<1>:$read);
  let assemblyFormat = [{
    $sym_name $planes (`codebook` $codebook^)? attr-dict `decode` $decode
    (`scale` $scale^ `encode` $encode)? (`read` $read^)?
  }];
  let extraClassDeclaration = [{
    PlaneAttr getPlane(unsigned index) { return ::llvm::cast<PlaneAttr>(getPlanes()[index]); }
    bool hasEncoder() { return !getEncode().empty(); }
    /// The values that share a scale, in a format with an encoder.
    int64_t getBlockSize() { return getPlane(1).getColumns(); }
  }];
  let hasRegionVerifier = 1;
}

def Tenon_ReadOp : Tenon_Op<"read", [Pure, HasParent<"FormatOp">]> {
  let summary = "An element of one of a weight's sources, in a format's `read` expression";
  let description = [{
    The source's bytes are taken as an array of the result's type. An index outside it is clamped.

    ```mlir
    %d = tenon.read 0[%index] : f16
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$source, I64:$index);
  let results = (outs AnyTypeOf<[I8, I32, F16, BF16, F32, F8E4M3FN, F8E8M0FNU]>:$result);
  let assemblyFormat = "$source `` `[` $index `]` attr-dict `:` type($result)";
}

def Tenon_WeightOp : Tenon_Op<"weight", [Pure, Tenon_UsesSymbols]> {
  let summary = "A tensor of the checkpoint, bound by name when the model loads";
  let description = [{
    Without a format there is one source, whose elements have the type `stored`. With a format there
    is one for each plane, unless `stored` is a tuple of the sources' own types, as a format with a
    `read` expression or a codebook needs.

    The result is the decoded value, rounded to the result's element type. It stays packed in
    memory. If the format's value is linear in an unsigned code, a small float or an entry of its
    codebook, a contraction may round the entry in place of the value, or not round at all.

    If the names contain `{}`, the first axis counts slices (experts, say), and each slice has its
    own tensors, with its number in place of `{}`.
  }];
  let arguments = (ins TypedArrayAttrBase<Tenon_SourceAttr, "sources">:$sources,
                       OptionalAttr<FlatSymbolRefAttr>:$format, OptionalAttr<TypeAttr>:$stored);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $sources (`format` $format^)? (`stored` $stored^)? attr-dict `:` type($result)
  }];
  let extraClassDeclaration = [{
    SourceAttr getSource(unsigned index) { return ::llvm::cast<SourceAttr>(getSources()[index]); }
    bool isSliced() { return getSource(0).getName().getValue().contains("{}"); }
    /// Null unless the sources' own types are given.
    ::mlir::TupleType getSourceTypes() {
      return ::llvm::dyn_cast_if_present<::mlir::TupleType>(getStored().value_or(::mlir::Type()));
    }
  }];
  let hasVerifier = 1;
}

def Tenon_GatherOp : Tenon_Op<"gather", [Pure]> {
  let summary = "Look up rows of a weight or a constant";
  let description = [{
    `result[r, i..., c...] = table[indices[r, i...], c...]`. An index outside the table is clamped
    to it.
  }];
  let arguments = (ins AnyStaticShapeTensor:$table, Tenon_Rows:$indices);
  let results = (outs Tenon_Rows:$result);
  let assemblyFormat = "$table `[` $indices `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

#endif
