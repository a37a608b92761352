// RUN: tegula-opt --widen-offsets %s | FileCheck %s

// The offset is carried in 64 bits. The counter, whose bounds fit, is not.
// CHECK-LABEL: @carried
// CHECK:       %[[AT:.*]] = scf.for {{.*}} -> (i64) : i32
// CHECK:       tile.offset %{{.*}}, %[[AT]]

// CHECK-LABEL: @counted
// CHECK:       arith.muli {{.*}} : i64
// CHECK:       scf.for %[[AT:.*]] = {{.*}} : i64
// CHECK-NEXT:  tile.offset %{{.*}}, %[[AT]]
module attributes {block.sample = array<i64: 0, 1073741824, 8, 1, 1, 0, 4294967296, 0, 0>} {
  func.func @carried(%base: !tile.ptr<i8>, %stride: i32) {
    %byte = arith.constant 1 : i8
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %program = tile.program_id 0
    %end = arith.addi %program, %one : i32
    %at = scf.for %i = %zero to %end step %one iter_args(%sum = %stride) -> i32 : i32 {
      %next = arith.addi %sum, %i : i32
      scf.yield %next : i32
    }
    %p = tile.offset %base, %at : !tile.ptr<i8>, i32
    tile.store %p, %byte : !tile.ptr<i8>
    return
  }

  func.func @counted(%base: !tile.ptr<i8>, %stride: i32) {
    %byte = arith.constant 1 : i8
    %one = arith.constant 1 : i32
    %program = tile.program_id 0
    %end = arith.muli %program, %stride : i32
    scf.for %at = %program to %end step %one : i32 {
      %p = tile.offset %base, %at : !tile.ptr<i8>, i32
      tile.store %p, %byte : !tile.ptr<i8>
    }
    return
  }
}
