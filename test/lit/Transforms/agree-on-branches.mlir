// RUN: tegula-opt --agree-on-branches %s | FileCheck %s

// Only a reading that reaches a branch or the bounds of a loop is passed round.
// CHECK:      tile.load %{{.*}} volatile {block.agreed}
// CHECK-NEXT: tile.load %{{.*}} volatile :
// CHECK-NEXT: tile.load %{{[a-z0-9]*}} :
func.func @steered(%p: !tile.ptr<i32>) {
  %end = tile.load %p volatile : !tile.ptr<i32>
  %data = tile.load %p volatile : !tile.ptr<i32>
  %step = tile.load %p : !tile.ptr<i32>
  %twice = arith.addi %end, %end : i32
  %sum = scf.for %i = %step to %twice step %step iter_args(%x = %data) -> i32 : i32 {
    %next = arith.addi %x, %i : i32
    scf.yield %next : i32
  }
  tile.store %p, %sum : !tile.ptr<i32>
  return
}
