// RUN: sed 's/OUT/65536, 65600/' %s | tegula-opt --schedule | FileCheck %s --check-prefix=APART
// RUN: sed 's/OUT/4096, 32768/' %s | tegula-opt --schedule | FileCheck %s --check-prefix=OVERLAPPING

// The first row is loaded before the loop, and each other an iteration early.
// APART: block.guards = ["end0 <= begin1 | end1 <= begin0"]
// APART: %[[FIRST:.*]] = tile.load {{.*}} if
// APART: scf.for {{.*}} iter_args(%[[ROW:.*]] = %[[FIRST]])
// APART:   %[[NEXT:.*]] = tile.load {{.*}} if
// APART:   tile.store %{{.*}}, %[[ROW]]
// APART:   scf.yield %[[NEXT]]

// OVERLAPPING-NOT: tile.load
// OVERLAPPING:     scf.for
// OVERLAPPING:       %[[ROW:.*]] = tile.load
// OVERLAPPING:       tile.store %{{.*}}, %[[ROW]]
#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
!pointers = tensor<2048x!tile.ptr<f32>, #flat>
module attributes {block.sample = array<i64: 4096, 65536, 8, 1, 1, 1, 4096, 32768, OUT, 0, 0>} {
  func.func @rows(%x: !tile.ptr<f32>, %out: !tile.ptr<f32>, %n: i32) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %outs = tile.splat %out : !pointers
    scf.for %i = %zero to %n step %one : i32 {
      %start = tile.offset %x, %i : !tile.ptr<f32>, i32
      %p = tile.splat %start : !pointers
      %row = tile.load %p : !pointers
      tile.store %outs, %row : !pointers
    }
    return
  }
}
