// A file in version 2 of the tile format, with all that it adds. It must never change.
// RUN: tegula-opt %s --tile-to-block --print-llvm | FileCheck %s
// RUN: tegula-opt %s --tile-to-block=target=gfx942 --print-llvm | FileCheck %s --check-prefix=AMD
// CHECK: define ptx_kernel void @additions(
// AMD: define amdgpu_kernel void @additions(

module attributes {tile.version = 2} {
  func.func @additions(%x: !tile.ptr<f16> loc("x"), %flag: !tile.ptr<i32> loc("flag"), %times: !tile.ptr<i64> loc("times"), %n: i32 loc("n")) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %sixteen = arith.constant 16 : i32
    %unit = arith.constant 1 : i64
    %pitch = arith.constant 64 : i64
    %positive = arith.cmpi sgt, %n, %zero : i32
    tile.assume %positive : i1
    %cycles = tile.clock
    %loaded = tile.atomic load %flag if %positive acquire gpu : !tile.ptr<i32>
    %first = tile.hint each_multiple_of %loaded [16] : i32
    %rows = arith.extsi %n : i32 to i64
    scf.for %row = %first to %n step %sixteen : i32 {
      %p, %inside = tile.window %x[%row, %zero] strides [%pitch, %unit] within [%rows] along [0] aligned : tensor<16x64x!tile.ptr<f16>>
      %tile = tile.load %p if %inside : tensor<16x64x!tile.ptr<f16>>
      %negated = arith.negf %tile : tensor<16x64xf16>
      tile.store %p, %negated if %inside : tensor<16x64x!tile.ptr<f16>>
    } {tile.unroll = 2}
    %nothing = tile.atomic store %flag, %one release sys : !tile.ptr<i32>
    %ticks = tile.clock steady
    %both = arith.addi %cycles, %ticks : i64
    tile.store %times, %both : !tile.ptr<i64>
    return
  }
}
