// RUN: tegula-opt %s --tile-to-block | FileCheck %s

// The row is loaded before the loop and then an iteration ahead, and its two
// reductions are one.
// CHECK: tile.load
// CHECK: scf.for
// CHECK: tile.load {{.*}} if
// CHECK: %{{.*}}:2 = tile.reduce
// CHECK-NOT: tile.reduce
!pointers = tensor<4096x!tile.ptr<f32>>
module attributes {block.sample = array<i64: 4096, 65536, 8, 1, 1, 1, 4096, 32768, 65536, 65600, 0, 0>} {
  func.func @rows(%x: !tile.ptr<f32>, %out: !tile.ptr<f32>, %n: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %columns = tile.iota : tensor<4096xi32>
    scf.for %i = %c0 to %n step %c1 : i32 {
      %start = tile.offset %x, %i : !tile.ptr<f32>, i32
      %starts = tile.splat %start : !pointers
      %p = tile.offset %starts, %columns : !pointers, tensor<4096xi32>
      %row = tile.load %p : !pointers
      %sum = tile.reduce %row axis 0 : tensor<4096xf32> -> f32 {
      ^bb0(%a: f32, %b: f32):
        %c = arith.addf %a, %b : f32
        tile.yield %c : f32
      }
      %twice = arith.addf %sum, %sum : f32
      %top = tile.reduce %row axis 0 : tensor<4096xf32> -> f32 {
      ^bb0(%a: f32, %b: f32):
        %c = arith.maxnumf %a, %b : f32
        tile.yield %c : f32
      }
      %result = arith.subf %twice, %top : f32
      %q = tile.offset %out, %i : !tile.ptr<f32>, i32
      tile.store %q, %result : !tile.ptr<f32>
    }
    return
  }
}
