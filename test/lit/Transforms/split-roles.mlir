// RUN: tegula-opt %s --split-roles | FileCheck %s

// CHECK:      %[[RING:.*]] = block.channel between_roles
// CHECK-NEXT: block.roles warps [8, 1] registers [240, 24]
// CHECK-NEXT:   scf.for
// CHECK-NEXT:     block.wait %[[RING]]
// CHECK-NEXT:     block.read
// CHECK-NEXT:     block.release
// CHECK-NEXT:     tile.print
// CHECK-NEXT:   }
// CHECK-NEXT: }, {
// CHECK-NEXT:   scf.for
// CHECK-NEXT:     tile.offset
// CHECK-NEXT:     tile.load
// CHECK-NEXT:     block.fill %[[RING]]
// CHECK-NOT:      block.wait
#array = #block.window<argument 0, address "arg0", extents ["16", "4096"], strides ["32"], axes [1, 0]>
!buffer = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128]>>
!ring = !block.channel<3 of !buffer>
func.func @pages(%x: !tile.ptr<f16>, %table: !tile.ptr<i32>, %first: i32, %end: i32, %step: i32) attributes {
    block.plan = #block.plan<warps = 8, registers = 240, resident = 1, producer_warps = 1, producer_registers = 24>} {
  %ring = block.channel between_roles : !ring
  scf.for %k = %first to %end step %step : i32 {
    %entry = tile.offset %table, %k : !tile.ptr<i32>, i32
    %row = tile.load %entry : !tile.ptr<i32>
    block.fill %ring : !ring {
    ^bb0(%to: !buffer):
      block.tma_load #array[%first, %row] to %to : !buffer
    }
    %slot, %from = block.wait %ring : !ring
    %tile = block.read %from : !buffer -> tensor<16x16xf16>
    block.release %slot of %ring : !ring
    tile.print "page" %tile : tensor<16x16xf16>
  }
  return
}
