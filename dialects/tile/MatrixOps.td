// The tensor cores. Operands are bfloat16, two to a word, and sums are float32.

let assemblyFormat = "operands attr-dict" in {
def Tile_LoadMatrixOp : Tile_Instruction<"load_matrix",
    "Read four 8x8 fragments, with each lane naming one row",
    (ins Tile_Ptr:$row), (outs Tile_Vector<4, I32>:$result)>;
def Tile_LoadColumnsOp : Tile_Instruction<"load_matrix_transposed",
    "Read four 8x8 fragments, with each lane naming one column",
    (ins Tile_Ptr:$column), (outs Tile_Vector<4, I32>:$result)>;
def Tile_StoreMatrixOp : Tile_Instruction<"store_matrix_transposed",
    "Write four 8x8 fragments, with each lane naming where one column goes",
    (ins Tile_Ptr:$column, Tile_Vector<4, I32>:$value)>;
def Tile_StoreRowsOp : Tile_Instruction<"store_matrix",
    "Write four 8x8 fragments, with each lane naming where one row goes",
    (ins Tile_Ptr:$row, Tile_Vector<4, I32>:$value)>;
def Tile_MmaOp : Tile_Instruction<"mma", "One warp's 16x16 by 16x8 product, plus `c`",
    (ins Tile_Vector<4, I32>:$a, Tile_Vector<2, I32>:$b, Tile_Vector<4, F32>:$c),
    (outs Tile_Vector<4, F32>:$result)>;
def Tile_DescriptorOp : Tile_Function<"descriptor",
    "Name a matrix in scratch: rows of 128 swizzled bytes, in panels `panel_bytes` apart",
    (ins Tile_Ptr:$start, I64Attr:$panel_bytes), (outs I64:$result)>;
}

def Tile_Sums : MemRefRankOf<[VectorOfRankAndType<[1], [F32]>], [0]>;

def Tile_WgmmaOp : Tile_Op<"wgmma"> {
  let summary = "Start one warpgroup's 64x16 by 16xN product";
  let description = [{
    `a` is a fragment or a descriptor, and `b` a descriptor. The rows of `b` run along the summed
    axis unless it is `transposed`. Each thread holds N / 2 of the `sums`, which it must leave
    alone until `tile.wgmma_finish` or `tile.wgmma_claim`. With `e5m2`, the operands are FP8, four
    to a word, and the summed axis is 32 long.
  }];
  let arguments = (ins Tile_Sums:$sums, AnyTypeOf<[I64, Tile_Vector<4, I32>]>:$a, I64:$b,
                       I1:$accumulate, BoolAttr:$transposed,
                       DefaultValuedAttr<BoolAttr, "false">:$e5m2);
  let assemblyFormat = "operands attr-dict `:` type($sums) `,` type($a)";
  let hasVerifier = 1;
}

let assemblyFormat = "$sums attr-dict `:` type($sums)" in {
def Tile_WgmmaBeginOp : Tile_Instruction<"wgmma_begin",
    "Hand registers to the `tile.wgmma` ops that follow", (ins Tile_Sums:$sums)>;
def Tile_WgmmaFinishOp : Tile_Instruction<"wgmma_finish",
    "Wait for this warpgroup's committed `tile.wgmma` ops", (ins Tile_Sums:$sums)>;
def Tile_WgmmaClaimOp : Tile_Instruction<"wgmma_claim",
    "Take back registers whose `tile.wgmma` ops have been waited for", (ins Tile_Sums:$sums)>;
}

def Tile_WgmmaWaitOp : Tile_Instruction<"wgmma_wait",
    "Wait for all but the last `pending` runs of `tile.wgmma` ops", (ins I64Attr:$pending)> {
  let assemblyFormat = "attr-dict";
}

def Tile_WgmmaCommitOp : Tile_Instruction<"wgmma_commit", "End a run of `tile.wgmma` ops"> {
  let assemblyFormat = "attr-dict";
}
