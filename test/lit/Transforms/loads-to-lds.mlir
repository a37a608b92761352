// RUN: tegula-opt %s --target=gfx950 --analyze-accesses --plan --stage-loads | FileCheck %s --check-prefix=WIDE
// RUN: tegula-opt %s --target=gfx942 --analyze-accesses --plan --stage-loads | FileCheck %s --check-prefix=NARROW
// RUN: tegula-opt %s --target=gfx950 --tile-to-block | FileCheck %s --check-prefix=COUNTED

// Rows 1, 2, 4 and 8 flip the pieces 1, 4, 2 and 3, for 64 banks.
// WIDE: #block.memory<[1, 2, 4, 8, 16, 32, 72, 160, 272, 536, 1024, 2048, 4096]>
// WIDE: block.channel<3 of
// WIDE: block.async_copy {{.*}}width 8

// NARROW: #block.memory<[1, 2, 4, 8, 16, 32, 72, 144, 288, 512, 1024, 2048, 4096]>
// NARROW: block.async_copy {{.*}}width 2

// Where a group stays empty, the count of copies would be wrong.
// COUNTED:      scf.for
// COUNTED:        block.await_copies pending 1
// COUNTED-NEXT:   tile.barrier
// COUNTED:          block.async_copy
// COUNTED-NEXT:   } else {
// COUNTED-NEXT:     block.await_copies pending 0
// COUNTED-NEXT:   }
// COUNTED-NEXT:   block.commit_copies
module attributes {block.insisted = {stages = 3},
                   block.sample = array<i64: 65536, 1048576, 4, 2, 1, 1, 65536, 262144, 1048576, 2097152, 0, 0>} {
  func.func @gram(%x: !tile.ptr<f16>, %out: !tile.ptr<f32>, %steps: i32) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %advance = arith.constant 9216 : i32
    %pitch = arith.constant dense<72> : tensor<128x1xi32>
    %nothing = arith.constant dense<0.0> : tensor<128x128xf32>
    %i = tile.iota : tensor<128xi32>
    %j = tile.iota : tensor<64xi32>
    %column = tile.reshape %i : tensor<128xi32> -> tensor<128x1xi32>
    %row = tile.reshape %j : tensor<64xi32> -> tensor<1x64xi32>
    %starts = arith.muli %column, %pitch : tensor<128x1xi32>
    %down = tile.broadcast %starts : tensor<128x1xi32> -> tensor<128x64xi32>
    %across = tile.broadcast %row : tensor<1x64xi32> -> tensor<128x64xi32>
    %at = arith.addi %down, %across : tensor<128x64xi32>
    %total = scf.for %step = %zero to %steps step %one iter_args(%accumulator = %nothing)
        -> tensor<128x128xf32> : i32 {
      %moved = arith.muli %step, %advance : i32
      %base = tile.offset %x, %moved : !tile.ptr<f16>, i32
      %bases = tile.splat %base : tensor<128x64x!tile.ptr<f16>>
      %p = tile.offset %bases, %at : tensor<128x64x!tile.ptr<f16>>, tensor<128x64xi32>
      %a = tile.load %p : tensor<128x64x!tile.ptr<f16>>
      %b = tile.transpose %a [1, 0] : tensor<128x64xf16> -> tensor<64x128xf16>
      %next = tile.dot %a, %b, %accumulator : tensor<128x64xf16>, tensor<64x128xf16> -> tensor<128x128xf32>
      scf.yield %next : tensor<128x128xf32>
    }
    %all = tile.iota : tensor<16384xi32>
    %square = tile.reshape %all : tensor<16384xi32> -> tensor<128x128xi32>
    %outs = tile.splat %out : tensor<128x128x!tile.ptr<f32>>
    %q = tile.offset %outs, %square : tensor<128x128x!tile.ptr<f32>>, tensor<128x128xi32>
    tile.store %q, %total : tensor<128x128x!tile.ptr<f32>>
    return
  }
}
