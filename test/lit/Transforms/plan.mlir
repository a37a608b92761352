// The record that the planner leaves, and that each plan can be lowered.

// DEFINE: %{insisted} =
// DEFINE: %{opt} = sed 's/INSISTED/%{insisted}/' %s | tegula-opt

// REDEFINE: %{insisted} = stages = 3, producer = 1, handover = 1, persistent = 1, resident = 1
// RUN: %{opt} --analyze-accesses --plan | FileCheck %s --check-prefix=PRODUCER
// RUN: %{opt} --tile-to-block | tegula-opt --print-llvm | FileCheck %s --check-prefix=PRODUCER-LLVM
// PRODUCER: #block.plan<warps = 8, registers = 240, resident = 1, capped = true, producer_warps = 1, producer_registers = 24, order = strided
// PRODUCER: tile.load {{.*}} #block.transfer<means = tma, kind = between_roles, channel = 0, slots = 3, ahead = true>
// PRODUCER: tile.dot {{.*}} #block.product<instruction = "wgmma.f32.f16", layout = #registers, shared_lhs = true>
// PRODUCER: tile.store {{.*}} block.staging =
// PRODUCER-LLVM: block 384;
// PRODUCER-LLVM: wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16

// REDEFINE: %{insisted} = stages = 4, producer = 0, mbarriers = 1
// RUN: %{opt} --analyze-accesses --plan | FileCheck %s --check-prefix=ONE-ROLE
// RUN: %{opt} --tile-to-block | tegula-opt --print-llvm | FileCheck %s --check-prefix=ONE-ROLE-LLVM
// ONE-ROLE-NOT: producer_warps
// ONE-ROLE: #block.transfer<means = tma, kind = mbarriers, channel = 0, slots = 4, ahead = true>
// ONE-ROLE-LLVM: block 256;
// ONE-ROLE-LLVM: cp.async.bulk.tensor

// REDEFINE: %{insisted} = stages = 3
// RUN: %{opt} --target=sm_80 --analyze-accesses --plan | FileCheck %s --check-prefix=AMPERE
// AMPERE: #block.transfer<means = async_copy, kind = copy_groups, channel = 0, slots = 3, ahead = true>
// AMPERE: instruction = "mma.f32.f16"

// RUN: %{opt} --target=gfx90a --analyze-accesses --plan | FileCheck %s --check-prefix=CDNA
// CDNA-NOT: block.transfer
// CDNA: instruction = "{{.*}}mfma

// RUN: %{opt} --tile-to-block | not tegula-opt --target=gfx942 --print-llvm 2>&1 | FileCheck %s --check-prefix=OTHER-CHIP
// OTHER-CHIP: error: {{.*}}gfx942
module attributes {block.warps = 8, block.insisted = {INSISTED},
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
