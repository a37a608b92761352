// RUN: tegula-opt %s --widen-constants --simplify | FileCheck %s

// CHECK-LABEL: @overflowing
// CHECK:       %[[AT:.*]] = arith.constant 2147483648 : i64
// CHECK:       tile.offset %{{.*}}, %[[AT]]
func.func @overflowing(%base: !tile.ptr<i8>, %value: i8) {
  %row = arith.constant 16 : i32
  %stride = arith.constant 134217728 : i32
  %at = arith.muli %row, %stride : i32
  %p = tile.offset %base, %at : !tile.ptr<i8>, i32
  tile.store %p, %value : !tile.ptr<i8>
  return
}

// What depends on the launch is left to `widen-offsets`.
// CHECK-LABEL: @small
// CHECK-NOT:   i64
func.func @small(%base: !tile.ptr<i8>, %value: i8, %row: i32) {
  %stride = arith.constant 134217728 : i32
  %at = arith.muli %row, %stride : i32
  %p = tile.offset %base, %at : !tile.ptr<i8>, i32
  tile.store %p, %value : !tile.ptr<i8>
  return
}
