// V4.1's attention: 64 heads of 512 over a window of 128 FP8 rows and 512 selected FP4 rows.
//
//   tenon compile bench/kernels/sparse-attention.mlir -o sparse.tenon
//   tenon bench sparse.tenon --random-weights 1 --depth 32768 --prefill 4096 --profile
//
// Queries and selections are drawn on the device, so that the host moves little.
tenon.format @fp8_rows [#tenon.plane<f8E4M3FN, 1, 1>, #tenon.plane<f8E8M0FNU, 1, 32>] decode {
^bb0(%code: f8E4M3FN, %scale: f8E8M0FNU):
  %0 = arith.extf %code : f8E4M3FN to f32
  %1 = arith.extf %scale : f8E8M0FNU to f32
  %2 = arith.mulf %0, %1 : f32
  tenon.yield %2 : f32
} scale {
^bb0(%largest: f32):
  %room = arith.constant 0.0078125 : f32
  %0 = arith.mulf %largest, %room : f32
  %1 = arith.truncf %0 : f32 to f8E8M0FNU
  tenon.yield %1 : f8E8M0FNU
} encode {
^bb0(%value: f32, %scale: f8E8M0FNU):
  %0 = arith.extf %scale : f8E8M0FNU to f32
  %1 = arith.divf %value, %0 : f32
  %2 = arith.truncf %1 : f32 to f8E4M3FN
  tenon.yield %2 : f8E4M3FN
}

tenon.format @fp4_rows [#tenon.plane<f4E2M1FN, 1, 1>, #tenon.plane<f8E4M3FN, 1, 16>] decode {
^bb0(%code: f4E2M1FN, %scale: f8E4M3FN):
  %0 = arith.extf %code : f4E2M1FN to f32
  %1 = arith.extf %scale : f8E4M3FN to f32
  %2 = arith.mulf %0, %1 : f32
  tenon.yield %2 : f32
} scale {
^bb0(%largest: f32):
  %six = arith.constant 6.0 : f32
  %0 = arith.divf %largest, %six : f32
  %1 = arith.truncf %0 : f32 to f8E4M3FN
  tenon.yield %1 : f8E4M3FN
} encode {
^bb0(%value: f32, %scale: f8E4M3FN):
  %0 = arith.extf %scale : f8E4M3FN to f32
  %1 = arith.divf %value, %0 : f32
  %2 = arith.truncf %1 : f32 to f4E2M1FN
  tenon.yield %2 : f4E2M1FN
}

tenon.row_space @tokens ratio 1
tenon.cache @window owner "attention" ring window 128 capacity 135 format @fp8_rows
    : tensor<1x512xbf16>
tenon.cache @entries owner "attention" append @tokens format @fp4_rows : tensor<1x512xbf16>

!recent = !tenon.view<@window>
!distant = !tenon.view<@entries>
!selection = !tenon.selection<@tokens, 512, block 1>
#row = affine_map<(row, slot) -> (row)>
#slot = affine_map<(row, slot) -> (row, slot)>

func.func @step(%step: !tenon.step, %key: tensor<?x1x512xbf16> {tenon.name = "key"})
    -> (tensor<?x1x512xbf16> {tenon.name = "first_head"}) {
  %result = tenon.layer "attention" -> tensor<?x1x512xbf16> {
    %zero = arith.constant 0 : index
    %rows = tensor.dim %key, %zero : tensor<?x1x512xbf16>
    %positions = tenon.positions %step : (!tenon.step) -> tensor<?xi32>

    // Each slot picks one of its own 64 keys, so the picks ascend and cover 32K.
    %empty = tensor.empty(%rows) : tensor<?x512xi32>
    %picks = linalg.generic {indexing_maps = [#row, #slot],
                             iterator_types = ["parallel", "parallel"]}
        ins(%positions : tensor<?xi32>) outs(%empty : tensor<?x512xi32>) {
    ^bb0(%position: i32, %unused: i32):
      %c15 = arith.constant 15 : i32
      %c26 = arith.constant 26 : i32
      %c64 = arith.constant 64 : i32
      %odd = arith.constant 0x2C1B3C6D : i32
      %index = linalg.index 1 : index
      %number = arith.index_cast %index : index to i32
      %0 = arith.shli %position, %c15 : i32
      %1 = arith.addi %0, %number : i32
      %2 = arith.muli %1, %odd : i32
      %3 = arith.shrui %2, %c15 : i32
      %4 = arith.xori %2, %3 : i32
      %5 = arith.muli %4, %odd : i32
      %draw = arith.shrui %5, %c26 : i32
      %first = arith.muli %number, %c64 : i32
      %pick = arith.addi %first, %draw : i32
      linalg.yield %pick : i32
    } -> tensor<?x512xi32>

    %table = tenon.weight [#tenon.source<"queries", 0.0 : f32, 1.0 : f32>] stored bf16
        : tensor<4096x512xbf16>
    %some = tensor.extract_slice %picks[0, 0] [%rows, 64] [1, 1]
        : tensor<?x512xi32> to tensor<?x64xi32>
    %query = tenon.gather %table[%some]
        : (tensor<4096x512xbf16>, tensor<?x64xi32>) -> tensor<?x64x512xbf16>

    %recent = tenon.commit %key into @window at %step
        : (tensor<?x1x512xbf16>, !tenon.step) -> !recent
    %all = tenon.commit %key into @entries at %step
        : (tensor<?x1x512xbf16>, !tenon.step) -> !distant
    %selection = tenon.from_tensor %picks : (tensor<?x512xi32>) -> !selection
    %distant = tenon.select %all[%selection] : (!distant, !selection) -> !distant
    %sink = tenon.weight [#tenon.source<"sink", 0.0 : f32, 1.0 : f32>] stored f32 : tensor<64xf32>
    %heads = tenon.attention %query keys(%recent, %distant) values(%recent, %distant) sink %sink
        scale 4.419417382e-02
        : (tensor<?x64x512xbf16>, !recent, !distant, !recent, !distant, tensor<64xf32>)
        -> tensor<?x64x512xbf16>

    %head = tensor.extract_slice %heads[0, 0, 0] [%rows, 1, 512] [1, 1, 1]
        : tensor<?x64x512xbf16> to tensor<?x1x512xbf16>
    tenon.yield %head : tensor<?x1x512xbf16>
  }
  return %result : tensor<?x1x512xbf16>
}
