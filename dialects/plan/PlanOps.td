#ifndef PLAN_OPS
#define PLAN_OPS

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::tenon::plan";
  let summary = "Buffers, launches, and the order between them";
  let description = [{
    A plan says what runs on which memory, and nothing of how a device is driven. It is written to
    the artifact nearly op for op.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

def Plan_Buffer : TypeDef<Plan_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "A range of device memory";
}

def Plan_GridAttr : AttrDef<Plan_Dialect, "Grid"> {
  let mnemonic = "grid";
  let summary = "`blocks * (ceil(rows * scale / tile) + extra)` blocks";
  let parameters = (ins "int64_t":$blocks, "int64_t":$scale, "int64_t":$tile, "int64_t":$extra);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Plan_Space : I32EnumAttr<"Space", "who provides a buffer", [
    I32EnumAttrCase<"Weight", 0, "weight">, I32EnumAttrCase<"Constant", 1, "constant">,
    I32EnumAttrCase<"Cache", 2, "cache">, I32EnumAttrCase<"Input", 3, "input">,
    I32EnumAttrCase<"Output", 4, "output">, I32EnumAttrCase<"Rows", 5, "rows">,
    I32EnumAttrCase<"Sampling", 6, "sampling">, I32EnumAttrCase<"Pages", 7, "pages">,
    I32EnumAttrCase<"Slab", 9, "slab">, I32EnumAttrCase<"Signals", 10, "signals">,
    I32EnumAttrCase<"Notes", 11, "notes">]> {
  let cppNamespace = "::tenon::plan";
}

def Plan_WeightOp : Plan_Op<"weight", [Symbol, NoTerminator, SingleBlock]> {
  let summary = "A weight as it lies in device memory";
  let description = [{
    The region holds the op that names its sources. The kernel `pack` reorders all of them while
    they load. Without one, this is the source `plane` as it is.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, I64Attr:$slices, I64Attr:$slice_bytes,
                       DefaultValuedAttr<I64Attr, "0">:$plane,
                       OptionalAttr<FlatSymbolRefAttr>:$pack,
                       DefaultValuedAttr<I64Attr, "0">:$pack_blocks);
  let regions = (region SizedRegion<1>:$source);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $source";
}

def Plan_ConstantOp : Plan_Op<"constant", [Symbol]> {
  let summary = "A table that is stored in the artifact";
  let arguments = (ins SymbolNameAttr:$sym_name, ElementsAttr:$value);
  let assemblyFormat = "$sym_name $value attr-dict";
}

def Plan_ProgramOp : Plan_Op<"program", [Symbol, IsolatedFromAbove, NoTerminator, SingleBlock]> {
  let summary = "The launches of a step of up to `max_rows` rows, or of any number if 0";
  let arguments = (ins SymbolNameAttr:$sym_name, I64Attr:$max_rows);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name `max_rows` $max_rows attr-dict-with-keyword $region";
}

def Plan_BindOp : Plan_Op<"bind", [Pure]> {
  let summary = "A buffer that the runtime provides";
  let arguments = (ins Plan_Space:$space, DefaultValuedStrAttr<StrAttr, "">:$name,
                       DefaultValuedAttr<I64Attr, "0">:$plane);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "$space ($name^)? (`plane` $plane^)? attr-dict";
}

def Plan_AllocOp : Plan_Op<"alloc"> {
  let summary = "A buffer that lives within one step";
  let description = [{
    It takes `bytes`, or `bytes` for each row that the step could have. Memory planning gives it
    an `offset` in the same unit. The arena holds the buffers of fixed size, and then the others,
    so one plan serves every chunk size.
  }];
  let arguments = (ins I64Attr:$bytes, UnitAttr:$per_row, OptionalAttr<I64Attr>:$offset);
  let results = (outs Res<Plan_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes (`per_row` $per_row^)? (`at` $offset^)? attr-dict";
}

def Plan_LaunchOp : Plan_Op<"launch"> {
  let summary = "Run a function on a grid of blocks";
  let description = [{
    `writes` lists the buffers that it writes, by their place among the operands. The grid is the
    sum of its terms. With a `reach`, it skips the rows further than that before a wanted one.
    If it `overlaps`, it may start before the launch ahead of it has ended. For a step of one
    row, `weight_bytes` is what it streams and `nanoseconds` about how long its other work takes.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<Plan_Buffer>:$buffers,
                       DenseI64ArrayAttr:$writes,
                       TypedArrayAttrBase<Plan_GridAttr, "grid terms">:$grid,
                       OptionalAttr<I64Attr>:$reach, UnitAttr:$overlaps,
                       DefaultValuedAttr<I64Attr, "0">:$weight_bytes,
                       DefaultValuedAttr<I64Attr, "0">:$nanoseconds);
  let assemblyFormat = [{
    $callee `(` $buffers `)` `writes` $writes `grid` $grid (`reach` $reach^)?
    (`overlaps` $overlaps^)? attr-dict
  }];
  let extraClassDeclaration = [{
    bool writesOperand(unsigned index) { return llvm::is_contained(getWrites(), index); }
  }];
  let hasVerifier = 1;
}

def Plan_SlabOp : Plan_Op<"slab", [NoTerminator, SingleBlock]> {
  let summary = "Repeat launches over as many rows at a time as have room for their scores";
  let description = [{
    A row has a score of `entry_bytes` for every `ratio` tokens, up to `max_entries`. The slab has
    a fixed size, so no step holds a score for each of its rows and entries at once.
  }];
  let arguments = (ins I64Attr:$ratio, I64Attr:$max_entries, I64Attr:$entry_bytes);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
}

#endif
