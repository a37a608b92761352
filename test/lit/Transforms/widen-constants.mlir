// RUN: tegula-opt %s --widen-offsets --simplify | FileCheck %s

module attributes {block.large_arrays = 1} {
  // CHECK-LABEL: @constants_do_not_wrap_as_they_fold
  // CHECK:       %[[AT:.*]] = arith.constant 2147483648 : i64
  // CHECK:       tile.offset %{{.*}}, %[[AT]]
  func.func @constants_do_not_wrap_as_they_fold(%base: !tile.ptr<i8>, %value: i8) {
    %row = arith.constant 16 : i32
    %stride = arith.constant 134217728 : i32
    %at = arith.muli %row, %stride : i32
    %p = tile.offset %base, %at : !tile.ptr<i8>, i32
    tile.store %p, %value : !tile.ptr<i8>
    return
  }
}
