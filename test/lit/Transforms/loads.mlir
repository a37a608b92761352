// RUN: tegula-opt %s --split-input-file --simplify --reuse-loads --shrink-loads | FileCheck %s

// CHECK: block.guards = {{.*}}arg1 <= 64
// CHECK-LABEL: @twice
// CHECK-NOT: scf.for
// CHECK: tile.load
// CHECK-NOT: tile.load
module attributes {block.sample = array<i64: 4096, 40, 1, 1, 1>} {
  func.func @twice(%x: !tile.ptr<f32>, %n: i32) {
    %c0 = arith.constant 0 : i32
    %c64 = arith.constant 64 : i32
    %zero = arith.constant 0.0 : f32
    %sum = scf.for %i = %c0 to %n step %c64 iter_args(%total = %zero) -> f32 : i32 {
      %p = tile.offset %x, %i : !tile.ptr<f32>, i32
      %v = tile.load %p : !tile.ptr<f32>
      %next = arith.addf %total, %v : f32
      scf.yield %next : f32
    }
    scf.for %i = %c0 to %n step %c64 : i32 {
      %p = tile.offset %x, %i : !tile.ptr<f32>, i32
      %v = tile.load %p : !tile.ptr<f32>
      %share = arith.divf %v, %sum : f32
      tile.store %p, %share : !tile.ptr<f32>
    }
    return
  }
}

// -----

// CHECK-LABEL: @repeated
// CHECK-NOT: arith.divsi
// CHECK: tile.load {{.*}} : tensor<8x!tile.ptr<f32>>
// CHECK: tile.broadcast {{.*}} -> tensor<8x8xf32>
!pointers = tensor<64x!tile.ptr<f32>>
func.func @repeated(%x: !tile.ptr<f32>, %out: !tile.ptr<f32>) {
  %i = tile.iota : tensor<64xi32>
  %eight = arith.constant dense<8> : tensor<64xi32>
  %j = arith.divsi %i, %eight : tensor<64xi32>
  %xs = tile.splat %x : !pointers
  %p = tile.offset %xs, %j : !pointers, tensor<64xi32>
  %v = tile.load %p : !pointers
  %outs = tile.splat %out : !pointers
  %q = tile.offset %outs, %i : !pointers, tensor<64xi32>
  tile.store %q, %v : !pointers
  return
}
