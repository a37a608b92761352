// RUN: sed 's/PITCH/8/' %s | tegula-opt --collect-stores | FileCheck %s
// RUN: sed 's/PITCH/7/' %s | tegula-opt --collect-stores | FileCheck %s --check-prefix=OVERLAP

// CHECK:      #[[LAYOUT:.*]] = #block.registers<lanes [1, 2, 8, 16, 32], warps [64, 0]>
// CHECK:      %[[MATRIX:.*]] = scf.for {{.*}} -> (tensor<16x8xi32, #[[LAYOUT]]>)
// CHECK-NOT:    tile.store
// CHECK:        arith.select
// CHECK-NEXT:   scf.yield
// CHECK:      tile.store %{{.*}}, %[[MATRIX]] if

// OVERLAP:    scf.for
// OVERLAP:      tile.store {{.*}} : tensor<16x!tile.ptr<i32>,
#rows = #block.registers<lanes [0, 0, 1, 2, 4], warps [8, 0]>
!pointers = tensor<16x!tile.ptr<i32>, #rows>
func.func @columns(%out: !tile.ptr<i32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  %pitch = arith.constant dense<PITCH> : tensor<16xi32, #rows>
  %iota = tile.iota : tensor<16xi32, #rows>
  %starts = arith.muli %iota, %pitch : tensor<16xi32, #rows>
  %base = tile.splat %out : !pointers
  %rows = tile.offset %base, %starts : !pointers, tensor<16xi32, #rows>
  scf.for %j = %c0 to %c8 step %c1 : i32 {
    %column = tile.splat %j : tensor<16xi32, #rows>
    %p = tile.offset %rows, %column : !pointers, tensor<16xi32, #rows>
    tile.store %p, %column : !pointers
  }
  return
}
