// RUN: sed 's/MEANS/tma/' %s | tegula-opt --stage-loads | FileCheck %s --check-prefixes=CHECK,TMA
// RUN: sed 's/MEANS/async_copy/' %s | tegula-opt --stage-loads | FileCheck %s --check-prefixes=CHECK,COPY

// TMA:        #block.window<argument 0, address "arg0", extents ["64", "64"], strides ["128"], axes [1, 0]>
// CHECK:      !block.channel<3 of !buffer>
// CHECK:      %[[RING:.*]] = block.channel between_roles
// CHECK:      block.fill %[[RING]]
// CHECK-NEXT: ^bb0(%[[TO:.*]]: !buffer):
// TMA-NEXT:     block.tma_load #window[%{{.*}}, %{{.*}}] to %[[TO]]
// COPY-NEXT:    block.async_copy %{{.*}} to %[[TO]]
// CHECK:      %[[SLOT:.*]], %[[FROM:.*]] = block.wait %[[RING]]
// CHECK-NEXT: %[[TILE:.*]] = block.read %[[FROM]]
// CHECK-NEXT: tile.print "x" %[[TILE]]
// CHECK-NEXT: block.release %[[SLOT]] of %[[RING]]
#access = #block.access<axis 1, width 8, strides [64, 1]>
#transfer = #block.transfer<means = MEANS, kind = between_roles, channel = 0, slots = 3>
!pointers = tensor<64x64x!tile.ptr<f16>>
module attributes {block.guards = ["arg0 % 16 == 0"], block.sample = array<i64: 65536, 1, 1, 1>} {
  func.func @planned(%x: !tile.ptr<f16>) {
    %i = tile.iota : tensor<4096xi32>
    %at = tile.reshape %i : tensor<4096xi32> -> tensor<64x64xi32>
    %xs = tile.splat %x : !pointers
    %p = tile.offset %xs, %at : !pointers, tensor<64x64xi32>
    %tile = tile.load %p {block.access = #access, block.transfer = #transfer} : !pointers
    tile.print "x" %tile : tensor<64x64xf16>
    return
  }
}
