#ifndef TENON_BASE
#define TENON_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tenon_Dialect : Dialect {
  let name = "tenon";
  let cppNamespace = "::tenon";
  let summary = "Language models, with their caches and storage formats";
  let description = [{
    A model is one `func.func` that runs a *step*: a ragged batch of sequences, one row for each
    new token. Its first argument is the step. Its other arguments and its results are named by
    `tenon.name` attributes.

    An activation is a tensor whose first extent, the only dynamic one, counts the rows. Row `i` of
    a result depends only on row `i` of each activation operand: rows meet only through caches.
    Arithmetic is float32 whatever the operand types, and a result is rounded once, to its element
    type. `linalg.generic` and the reshapes, slices and concatenation of `tensor` may be used
    freely on all axes but the first, and so may elementwise `arith` and `math` ops on activations.

    A language model takes `tokens` and returns `logits`. The module's attribute
    `tenon.max_context`, an `i64`, limits the length of a sequence, and `tenon.end_tokens`, an
    `array<i32>`, lists the ids that end one.
  }];
  let hasOperationAttrVerify = 1;
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

class Tenon_Op<string mnemonic, list<Trait> traits = []> : Op<Tenon_Dialect, mnemonic, traits>;

class Tenon_Type<string name, string typeMnemonic> : TypeDef<Tenon_Dialect, name> {
  let mnemonic = typeMnemonic;
}

def Tenon_StepType : Tenon_Type<"Step", "step"> {
  let summary = "The sequences and positions of one step";
  let description = [{
    `!tenon.step<8>` has at most 8 rows, and `!tenon.step` any number.
  }];
  let parameters = (ins DefaultValuedParameter<"int64_t", "0">:$maxRows);
  let assemblyFormat = "(`<` $maxRows^ `>`)?";
}

def Tenon_ViewType : Tenon_Type<"View", "view"> {
  let summary = "A cache as it stands after this step's commit";
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$cache);
  let assemblyFormat = "`<` $cache `>`";
}

def Tenon_ScoresType : Tenon_Type<"Scores", "scores"> {
  let summary = "For each row, a score for the entries of a row space that it can see";
  let description = [{
    Scores grow with the context, so they are not a tensor. They exist a few rows at a time, in a
    scratch buffer of fixed size.
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$space, "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $space `,` $elementType `>`";
}

def Tenon_SelectionType : Tenon_Type<"Selection", "selection"> {
  let summary = "For each row, up to `count` blocks of `block` entries of a row space";
  let description = [{
    Block numbers ascend, and -1 fills the unused slots at the end.
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$space, "int64_t":$count,
                        DefaultValuedParameter<"int64_t", "1">:$block);
  let assemblyFormat = "`<` $space `,` $count (`,` `block` $block^)? `>`";
  let genVerifyDecl = 1;
}

def Tenon_OpaqueType : Tenon_Type<"Opaque", "opaque"> {
  let summary = "An element that only checkpoints hold, such as `!tenon.opaque<\"Q4_K\">`";
  let parameters = (ins "::mlir::StringAttr":$name);
  let assemblyFormat = "`<` $name `>`";
}

def Tenon_PlaneAttr : AttrDef<Tenon_Dialect, "Plane"> {
  let mnemonic = "plane";
  let summary = "One array of a format, with an element for every `rows` by `columns` values";
  let parameters = (ins "::mlir::Type":$elementType, "int64_t":$rows, "int64_t":$columns);
  let assemblyFormat = "`<` $elementType `,` $rows `,` $columns `>`";
  let genVerifyDecl = 1;
}

def Tenon_SourceAttr : AttrDef<Tenon_Dialect, "Source"> {
  let mnemonic = "source";
  let summary = "A tensor of the checkpoint, and the moments of its seeded values or those values";
  let parameters = (ins "::mlir::StringAttr":$name, "::mlir::FloatAttr":$mean,
                        "::mlir::FloatAttr":$deviation,
                        OptionalParameter<"::mlir::DenseF32ArrayAttr">:$values);
  let assemblyFormat = "`<` $name `,` $mean `,` $deviation (`,` $values^)? `>`";
}

def Tenon_Rows : RankedTensorOf<[AnyType], [CPred<"::tenon::isActivation($_self)">],
                                "activation (a tensor whose only dynamic extent is the first)">;

def Tenon_FloatRows : RankedTensorOf<[AnyFloat], [CPred<"::tenon::isActivation($_self)">],
                                     "activation">;

def Tenon_IndexRows : RankedTensorOf<[I32], [CPred<"::tenon::isActivation($_self)">], "activation">;

def Tenon_Floats : StaticShapeTensorOf<[AnyFloat]>;

// Checks against a declaration go through this hook, whose symbol table is built only once.
defvar Tenon_UsesSymbols = DeclareOpInterfaceMethods<SymbolUserOpInterface>;

#endif
