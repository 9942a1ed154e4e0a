#ifndef TILE_OPS
#define TILE_OPS

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinTypeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::tenon::tile";
  let summary = "The work of one block, as one of its threads sees it";
  let description = [{
    A task is a `func.func` of `scf`, `arith`, `math` and `vector` ops and the ops below. Its
    arguments are the first row, the end of the rows, the longest sequence, the block's number,
    the block's scratch memory, and then its buffers.

    Values are `i1`, `i32`, `i64`, `f32`, or vectors of those. Narrower types exist only in
    memory, and their conversions are plain integer arithmetic. A `memref` without dimensions is a
    variable in registers. A CPU block has one thread, and uses only `offset`, `read`, `load`,
    `store` and `prefetch`.
  }];
  let useDefaultTypePrinterParser = 1;
}

def Tile_Ptr : TypeDef<Tile_Dialect, "Ptr", [MemRefElementTypeInterface]> {
  let mnemonic = "ptr";
  let summary = "The address of a byte";
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

// Its effects are unknown, so that nothing moves across it.
class Tile_Instruction<string mnemonic, string text, dag operands = (ins), dag values = (outs),
                       list<Trait> traits = []> : Tile_Op<mnemonic, traits> {
  let summary = text;
  let arguments = operands;
  let results = values;
}

class Tile_Function<string mnemonic, string text, dag operands, dag values>
    : Tile_Instruction<mnemonic, text, operands, values, [Pure]>;

def Tile_Words : AnyTypeOf<[I32, I64, VectorOfRankAndType<[1], [I32, I64]>]>;
class Tile_Vector<int length, Type element> : VectorOfLengthAndType<[length], [element]>,
    BuildableType<"::mlir::VectorType::get(" # length # ", " # element.builderCall # ")">;

def Tile_OffsetOp : Tile_Op<"offset", [Pure]> {
  let summary = "Advance an address by `index * stride` bytes";
  let description = [{
    The index is signed and the product has 64 bits, so no buffer is too large.
  }];
  let arguments = (ins Tile_Ptr:$base, I32:$index, I64Attr:$stride);
  let results = (outs Tile_Ptr:$result);
  let assemblyFormat = "$base `[` $index `*` $stride `]` attr-dict";
}

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Read adjacent fields of `bits` bits, one into the low bits of each lane";
  let description = [{
    On a GPU the address must be aligned to the size of the access, or to 16 bytes.
  }];
  let arguments = (ins Arg<Tile_Ptr, "", [MemRead]>:$address, I64Attr:$bits);
  let results = (outs Tile_Words:$result);
  let assemblyFormat = "$address `bits` $bits attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Write the low `bits` bits of each lane to adjacent fields";
  let arguments = (ins Tile_Words:$value, Arg<Tile_Ptr, "", [MemWrite]>:$address, I64Attr:$bits);
  let assemblyFormat = "$value `,` $address `bits` $bits attr-dict `:` type($value)";
  let hasVerifier = 1;
}

let assemblyFormat = "attr-dict" in {
def Tile_ThreadOp : Tile_Function<"thread", "The thread's number in its block",
    (ins), (outs I32:$result)>;
def Tile_BarrierOp : Tile_Instruction<"barrier", "Wait until `threads` threads reach barrier `id`",
    (ins I64Attr:$id, I64Attr:$threads)>;
def Tile_SyncWarpOp : Tile_Instruction<"sync_warp", "Wait for the other threads of the warp">;
def Tile_AwaitInputsOp : Tile_Instruction<"await_inputs",
    "Wait for all earlier launches">;
def Tile_CoreOp : Tile_Instruction<"core", "The number of the multiprocessor",
    (ins), (outs I32:$result)>;
def Tile_SleepOp : Tile_Instruction<"sleep_for", "Do nothing for about this long",
    (ins I64Attr:$nanoseconds)>;
def Tile_StartNextOp : Tile_Instruction<"start_next", "Let the next launch start">;
}

let assemblyFormat = "operands attr-dict" in {
def Tile_AtomicAddOp : Tile_Instruction<"atomic_add", "Add to a word and return its old value",
    (ins Tile_Ptr:$address, I32:$value), (outs I32:$result)>;
def Tile_PeekOp : Tile_Instruction<"peek", "The present value of a word that other blocks write",
    (ins Tile_Ptr:$address), (outs I32:$result)>;
def Tile_CountOffOp : Tile_Instruction<"count_off",
    "Publish earlier writes and take the next number; the one that takes `last` restarts the count",
    (ins Tile_Ptr:$counter, I32:$last), (outs I32:$result)>;
def Tile_ShuffleOp : Tile_Instruction<"shuffle", "The value that a lane of this warp passes",
    (ins I32:$value, I32:$lane), (outs I32:$result)>;
def Tile_WarpSumOp : Tile_Instruction<"warp_sum", "The sum of the words that a warp's lanes pass",
    (ins I32:$value), (outs I32:$result)>;
def Tile_WarpMaxOp : Tile_Instruction<"warp_max", "The largest of those words, without a sign",
    (ins I32:$value), (outs I32:$result)>;
def Tile_PickBytesOp : Tile_Function<"pick_bytes",
    "For each of four nibbles, the byte that it names, or if its top bit is set that byte's sign",
    (ins I32:$low, I32:$high, I32:$nibbles), (outs I32:$result)>;
def Tile_PrefetchOp : Tile_Instruction<"prefetch", "Start moving `bytes` into the L2 cache",
    (ins Tile_Ptr:$address, I64Attr:$bytes)>;
def Tile_ReadOp : Tile_Function<"read", "A word that does not change during the step",
    (ins Tile_Ptr:$address), (outs I32:$result)>;
def Tile_Exp2Op : Tile_Function<"fast_exp2", "2 to a power, within 2 units in the last place",
    (ins F32:$value), (outs F32:$result)>;
def Tile_PackOp : Tile_Function<"pack_bf16",
    "Round two values to a pair of bfloat16, with negative ones made zero if `relu`",
    (ins F32:$low, F32:$high, BoolAttr:$relu), (outs I32:$result)>;
def Tile_WidenHalfOp : Tile_Function<"widen_f16", "The value of the float16 in the low half",
    (ins I32:$bits), (outs F32:$result)>;
def Tile_MulPairsOp : Tile_Function<"mul_bf16", "Multiply two pairs of bfloat16",
    (ins I32:$lhs, I32:$rhs), (outs I32:$result)>;
}

include "dialects/tile/PipelineOps.td"
include "dialects/tile/MatrixOps.td"

#endif
