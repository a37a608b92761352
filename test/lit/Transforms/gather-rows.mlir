// RUN: tegula-opt %s --target=sm_100a --stage-loads --assign-layouts | FileCheck %s
// RUN: not tegula-opt %s --target=sm_90a --stage-loads 2>&1 | FileCheck %s --check-prefix=HOPPER

// Rows are counted in grains, from before the storage. A masked one lies past its end.
// CHECK-DAG: #[[ROWS:.*]] = #block.registers<lanes [16, 32, 0, 0, 0], warps [4, 8]>
// CHECK-DAG: #block.window<argument 0, address "{{.*}}begin0{{.*}}", extents ["64", "{{.*}}end0{{.*}}"], strides ["16"], axes [1]>
// CHECK:     %[[AT:.*]] = arith.select
// CHECK:     block.tma_load #window[%{{.*}}] rows %[[AT]] : tensor<64xi32, #[[ROWS]]>

// HOPPER: cannot make the transfer that it records
#access = #block.access<axis 1, width 8, strides [0, 1]>
#transfer = #block.transfer<means = tma, kind = between_roles, channel = 0, slots = 3>
!pointers = tensor<64x64x!tile.ptr<f16>>
module attributes {
    block.guards = ["arg0 % 16 == 0", "1 <= (begin0 - 128) / 16", "end0 / 16 - (begin0 - 128) / 16 + 1 <= 2146435071"],
    block.sample = array<i64: 65536, 0, 1, 1, 1, 65536, 131072, 0, 0>} {
  func.func @gathered(%x: !tile.ptr<f16>, %count: i32) {
    %i = tile.iota : tensor<64xi32>
    %counts = tile.splat %count : tensor<64xi32>
    %tokens = arith.xori %i, %counts : tensor<64xi32>
    %width = arith.constant dense<64> : tensor<64xi32>
    %starts = arith.muli %tokens, %width : tensor<64xi32>
    %column = tile.reshape %starts : tensor<64xi32> -> tensor<64x1xi32>
    %down = tile.broadcast %column : tensor<64x1xi32> -> tensor<64x64xi32>
    %row = tile.reshape %i : tensor<64xi32> -> tensor<1x64xi32>
    %across = tile.broadcast %row : tensor<1x64xi32> -> tensor<64x64xi32>
    %at = arith.addi %down, %across : tensor<64x64xi32>
    %xs = tile.splat %x : !pointers
    %p = tile.offset %xs, %at : !pointers, tensor<64x64xi32>
    %valid = arith.cmpi slt, %tokens, %counts : tensor<64xi32>
    %flags = tile.reshape %valid : tensor<64xi1> -> tensor<64x1xi1>
    %mask = tile.broadcast %flags : tensor<64x1xi1> -> tensor<64x64xi1>
    %tile = tile.load %p if %mask {block.access = #access, block.transfer = #transfer} : !pointers
    tile.print "x" %tile : tensor<64x64xf16>
    return
  }
}
