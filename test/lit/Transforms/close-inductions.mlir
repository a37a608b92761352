// RUN: tegula-opt %s --close-inductions | FileCheck %s

// CHECK-LABEL: func @an_even_advance_needs_no_division
// CHECK-NOT:     iter_args
// CHECK-NOT:     arith.divui
// CHECK:         %[[P:.*]] = tile.offset %arg0, %{{.*}} : !tile.ptr<i32>, i64
// CHECK:         tile.store %[[P]]
func.func @an_even_advance_needs_no_division(%first: !tile.ptr<i32>, %n: i32, %stride: i32) {
  %zero = arith.constant 0 : i32
  %block = arith.constant 64 : i32
  %advance = arith.muli %stride, %block : i32
  %last = scf.for %i = %zero to %n step %block iter_args(%p = %first) -> !tile.ptr<i32> : i32 {
    tile.store %p, %i : !tile.ptr<i32>
    %next = tile.offset %p, %advance : !tile.ptr<i32>, i32
    scf.yield %next : !tile.ptr<i32>
  }
  return
}

// CHECK-LABEL: func @an_uneven_advance_stays
// CHECK:         iter_args
func.func @an_uneven_advance_stays(%first: !tile.ptr<i32>, %n: i32) {
  %one = arith.constant 1 : i32
  %last = scf.for %i = %one to %n step %one iter_args(%p = %first) -> !tile.ptr<i32> : i32 {
    tile.store %p, %i : !tile.ptr<i32>
    %next = tile.offset %p, %i : !tile.ptr<i32>, i32
    scf.yield %next : !tile.ptr<i32>
  }
  return
}

// CHECK-LABEL: func @second_counter
// CHECK:         scf.for %[[TILE:[a-z0-9]+]] =
// CHECK-NEXT:      tile.store %arg0, %[[TILE]]
func.func @second_counter(%out: !tile.ptr<i32>, %first: i32, %end: i32, %step: i32) {
  %before = arith.subi %first, %step : i32
  %last = scf.for %tile = %first to %end step %step iter_args(%stored = %before) -> i32 : i32 {
    %next = arith.addi %stored, %step : i32
    tile.store %out, %next : !tile.ptr<i32>
    scf.yield %next : i32
  }
  return
}
