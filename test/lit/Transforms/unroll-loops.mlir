// RUN: tegula-opt %s --unroll-loops | FileCheck %s --implicit-check-not=tile.unroll --implicit-check-not=tile.store

// CHECK-LABEL: func @a_second_loop_does_the_rest
// CHECK:         scf.for %{{.*}} = %c0_i32 to %[[END:.*]] step %c3_i32
// CHECK-COUNT-3:   tile.store
// CHECK:         scf.for %{{.*}} = %[[END]] to %arg1 step %c1_i32
// CHECK:           tile.store
func.func @a_second_loop_does_the_rest(%out: !tile.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %i = %zero to %n step %one : i32 {
    %p = tile.offset %out, %i : !tile.ptr<i32>, i32
    tile.store %p, %i : !tile.ptr<i32>
  } {tile.unroll = 3}
  return
}
