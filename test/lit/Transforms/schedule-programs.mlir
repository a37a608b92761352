// RUN: tegula-opt %s --schedule-programs | FileCheck %s

// CHECK-LABEL: func @persistent
// CHECK:         block.for_each_program
// CHECK-NEXT:    ^bb0(%[[PROGRAM:.*]]: i32):
// CHECK-NEXT:      block.name_program %[[PROGRAM]]
// CHECK-NEXT:      %[[COLUMNS:.*]] = block.launch_value "grid0"
// CHECK-NEXT:      %[[ROW:.*]] = arith.divsi %[[PROGRAM]], %[[COLUMNS]]
// CHECK-NEXT:      %[[ROWS:.*]] = block.launch_value "grid1"
// CHECK-NEXT:      %[[ID:.*]] = arith.remsi %[[ROW]], %[[ROWS]]
// CHECK-NEXT:      tile.store %arg0, %[[ID]]
// CHECK:         }, {
// CHECK-NEXT:    block.for_each_program
func.func @persistent(%out: !tile.ptr<i32>) attributes {
    block.plan = #block.plan<warps = 4, registers = 64, resident = 1, producer_warps = 1, order = strided>} {
  block.roles warps [4, 1] registers [0, 0] {
    %id = tile.program_id 1
    tile.store %out, %id : !tile.ptr<i32>
  }, {
    tile.barrier
  }
  return
}

// What the loop loads depends on the first axis alone.
// CHECK-LABEL: func @reordered
// CHECK:         ^bb0(%[[PROGRAM:.*]]: i32):
// CHECK:           block.name_program
// CHECK-NEXT:      %[[ROWS:.*]] = block.launch_value "grid1"
// CHECK-NEXT:      %[[ID:.*]] = arith.remsi %[[PROGRAM]], %[[ROWS]]
// CHECK-NEXT:      tile.store %arg0, %[[ID]]
#array = #block.window<argument 0, address "arg0", extents ["16", "4096"], strides ["64"], axes [1, 0]>
!buffer = !block.buffer<tensor<8x4xi32>, #block.memory<[1, 2, 4, 8, 16]>>
!ring = !block.channel<3 of !buffer>
func.func @reordered(%out: !tile.ptr<i32>, %steps: i32) attributes {
    block.plan = #block.plan<warps = 4, registers = 64, resident = 1, producer_warps = 1, order = strided>} {
  %ring = block.channel between_roles : !ring
  block.roles warps [4, 1] registers [0, 0] {
    %id = tile.program_id 1
    tile.store %out, %id : !tile.ptr<i32>
  }, {
    %id = tile.program_id 0
    %c1 = arith.constant 1 : i32
    scf.for %i = %c1 to %steps step %c1 : i32 {
      block.fill %ring : !ring {
      ^bb0(%to: !buffer):
        block.tma_load #array[%i, %id] to %to : !buffer
      }
    }
  }
  return
}

// CHECK-LABEL: func @ganged
// CHECK-NEXT:    %[[PROGRAM:.*]] = tile.program_id 0
// CHECK-NEXT:    %[[END:.*]] = block.launch_value "grid0 * grid1 * grid2"
// CHECK-NEXT:    %[[EXISTS:.*]] = arith.cmpi ult, %[[PROGRAM]], %[[END]]
// CHECK-NEXT:    scf.if %[[EXISTS]]
// CHECK-NEXT:      block.name_program %[[PROGRAM]]
// CHECK-NEXT:      %[[COUNT:.*]] = block.launch_value "grid0"
// CHECK-NEXT:      tile.store %arg0, %[[COUNT]]
func.func @ganged(%out: !tile.ptr<i32>) attributes {
    block.plan = #block.plan<warps = 1, registers = 255, resident = 1, order = ganged>} {
  %count = tile.num_programs 0
  tile.store %out, %count : !tile.ptr<i32>
  return
}
