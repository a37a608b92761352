// RUN: tegula-opt %s --stage-stores | FileCheck %s

// CHECK: #block.window<argument 0, address "arg0", extents ["64", "64"], strides ["128"], axes [1, 0]>
// CHECK: block.tma_store #window[%{{.*}}, %{{.*}}], %{{.*}} through 8192
// CHECK: tile.store
#access = #block.access<axis 1, width 8, strides [64, 1]>
!pointers = tensor<64x64x!tile.ptr<f16>>
module attributes {block.guards = ["arg0 % 16 == 0"], block.sample = array<i64: 65536, 1, 1, 1>} {
  func.func @only_what_was_planned(%x: !tile.ptr<f16>) {
    %ones = arith.constant dense<1.0> : tensor<64x64xf16>
    %i = tile.iota : tensor<4096xi32>
    %at = tile.reshape %i : tensor<4096xi32> -> tensor<64x64xi32>
    %xs = tile.splat %x : !pointers
    %p = tile.offset %xs, %at : !pointers, tensor<64x64xi32>
    tile.store %p, %ones {block.access = #access, block.staging = 8192} : !pointers
    tile.store %p, %ones {block.access = #access} : !pointers
    return
  }
}
