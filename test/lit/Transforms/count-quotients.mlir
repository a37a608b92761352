// RUN: tegula-opt %s --count-quotients | FileCheck %s

// CHECK: scf.for {{.*}} iter_args(%[[ROW:.*]] = %{{.*}}, %[[COLUMN:.*]] = %{{.*}})
// CHECK-NEXT: %[[P:.*]] = tile.offset %{{.*}}, %[[ROW]]
// CHECK-NEXT: tile.store %[[P]], %[[COLUMN]]
func.func @nest(%out: !tile.ptr<i32>, %steps: i32, %columns: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %i = %c0 to %steps step %c1 : i32 {
    %row = arith.divsi %i, %columns : i32
    %column = arith.remsi %i, %columns : i32
    %p = tile.offset %out, %row : !tile.ptr<i32>, i32
    tile.store %p, %column : !tile.ptr<i32>
  }
  return
}
