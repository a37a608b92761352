// RUN: tegula-opt %s --find-polls | FileCheck %s

// CHECK-LABEL: func @waits_for_a_flag
// CHECK:         tile.load %arg0 volatile
func.func @waits_for_a_flag(%flag: !tile.ptr<i32>, %zero: i32) {
  scf.while : () -> () {
    %now = tile.load %flag : !tile.ptr<i32>
    %unset = arith.cmpi eq, %now, %zero : i32
    scf.condition(%unset)
  } do {
    scf.yield
  }
  return
}

// CHECK-LABEL: func @searches
// CHECK-NOT:     volatile
func.func @searches(%first: !tile.ptr<i32>, %zero: i32) {
  %last = scf.while (%at = %first) : (!tile.ptr<i32>) -> !tile.ptr<i32> {
    %step = tile.load %at : !tile.ptr<i32>
    %goes_on = arith.cmpi ne, %step, %zero : i32
    %next = tile.offset %at, %step : !tile.ptr<i32>, i32
    scf.condition(%goes_on) %next : !tile.ptr<i32>
  } do {
  ^bb0(%at: !tile.ptr<i32>):
    scf.yield %at : !tile.ptr<i32>
  }
  return
}

// CHECK-LABEL: func @sets_the_flag_itself
// CHECK-NOT:     volatile
func.func @sets_the_flag_itself(%flag: !tile.ptr<i32>, %zero: i32, %one: i32) {
  scf.while : () -> () {
    %now = tile.load %flag : !tile.ptr<i32>
    %unset = arith.cmpi eq, %now, %zero : i32
    scf.condition(%unset)
  } do {
    tile.store %flag, %one : !tile.ptr<i32>
    scf.yield
  }
  return
}
