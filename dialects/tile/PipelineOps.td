// Copies that run beside the threads, and the barriers in scratch memory that track them.

let assemblyFormat = "operands attr-dict" in {
def Tile_MbarrierInitOp : Tile_Instruction<"mbarrier_init",
    "Make 8 bytes a barrier whose phase ends after `arrivals` arrivals",
    (ins Tile_Ptr:$barrier, I64Attr:$arrivals)>;
def Tile_MbarrierDropOp : Tile_Instruction<"mbarrier_drop",
    "End a barrier, so that its memory can hold something else", (ins Tile_Ptr:$barrier)>;
def Tile_MbarrierArriveOp : Tile_Instruction<"mbarrier_arrive", "Arrive at a barrier",
    (ins Tile_Ptr:$barrier)>;
def Tile_MbarrierSyncOp : Tile_Instruction<"mbarrier_sync",
    "Arrive at a barrier, and wait for the end of that phase", (ins Tile_Ptr:$barrier)>;
def Tile_MbarrierWaitOp : Tile_Instruction<"mbarrier_wait",
    "Wait for the end of the phase with this parity", (ins Tile_Ptr:$barrier, I32:$parity)>;
def Tile_MbarrierTestOp : Tile_Instruction<"mbarrier_test",
    "Whether the phase with this parity has ended", (ins Tile_Ptr:$barrier, I32:$parity),
    (outs I1:$result)>;
def Tile_BulkCopyOp : Tile_Instruction<"bulk_copy",
    "Arrive at a barrier, and hold its phase open until `bytes` have been copied to scratch",
    (ins Tile_Ptr:$to, Tile_Ptr:$from, Tile_Ptr:$barrier, I64Attr:$bytes, BoolAttr:$once)>;
def Tile_CopyOp : Tile_Instruction<"copy", "Start copying 16 bytes, or zeros, to scratch",
    (ins Tile_Ptr:$to, Tile_Ptr:$from, I1:$valid)>;
def Tile_CopyArriveOp : Tile_Instruction<"copy_arrive",
    "Arrive at a barrier once this thread's `tile.copy` ops have landed", (ins Tile_Ptr:$barrier)>;
}

let assemblyFormat = "attr-dict" in {
def Tile_CopyWaitOp : Tile_Instruction<"copy_wait", "Wait for this thread's `tile.copy` ops">;
def Tile_CopyGroupOp : Tile_Instruction<"copy_group", "End a group of `tile.copy` ops">;
def Tile_CopyGroupWaitOp : Tile_Instruction<"copy_group_wait",
    "Wait for all but this thread's newest `pending` groups", (ins I64Attr:$pending)>;
def Tile_ProxyFenceOp : Tile_Instruction<"proxy_fence",
    "Order this thread's use of scratch before that of `wgmma` and bulk copies">;
def Tile_SetRegistersOp : Tile_Instruction<"set_registers",
    "Raise or lower the register limit of this warpgroup", (ins I64Attr:$count, BoolAttr:$raise)>;
}
