// RUN: tegula-opt %s --prepare-divisors | FileCheck %s
// RUN: tegula-opt %s --disable=divide --prepare-divisors | FileCheck %s --check-prefix=PLAIN

// PLAIN-NOT: launch_value

// CHECK-LABEL: func @by_argument
// CHECK-NOT:     arith.divsi
// CHECK:         block.launch_value "wrap32(4611686020574871551 / (arg1 + (arg1 == 0)))"
// CHECK:         %[[QUOTIENT:.*]] = arith.subi
// CHECK-NEXT:    tile.store %arg0, %[[QUOTIENT]]
func.func @by_argument(%out: !tile.ptr<i32>, %columns: i32) {
  %id = tile.program_id 0
  %row = arith.divsi %id, %columns : i32
  tile.store %out, %row : !tile.ptr<i32>
  return
}

// CHECK-LABEL: func @of_arguments
// CHECK-NEXT:    %[[REST:.*]] = block.launch_value "arg1 % arg2"
// CHECK-NEXT:    tile.store %arg0, %[[REST]]
func.func @of_arguments(%out: !tile.ptr<i32>, %size: i32, %width: i32) {
  %rest = arith.remsi %size, %width : i32
  tile.store %out, %rest : !tile.ptr<i32>
  return
}

// CHECK-LABEL: func @by_loaded
// CHECK:         arith.divsi
func.func @by_loaded(%out: !tile.ptr<i32>, %size: i32) {
  %width = tile.load %out : !tile.ptr<i32>
  %rows = arith.divsi %size, %width : i32
  tile.store %out, %rows : !tile.ptr<i32>
  return
}
