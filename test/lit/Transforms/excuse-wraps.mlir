// RUN: sed 's/MASK/if %live/' %s | tegula-opt --excuse-wraps | FileCheck %s --check-prefixes=CHECK,UNSEEN
// RUN: sed 's/MASK//' %s | tegula-opt --excuse-wraps | FileCheck %s --check-prefixes=CHECK,STORED

// CHECK:  %[[ROWS:.*]] = tile.iota
// CHECK:  %[[HINT:.*]] = tile.hint
// UNSEEN: block.expect contiguous %[[ROWS]]
// STORED: block.expect contiguous %[[HINT]]
!pointers = tensor<64x!tile.ptr<f32>>
func.func @copy(%x: !tile.ptr<f32>, %out: !tile.ptr<f32>, %n: i32) {
  %rows = tile.iota : tensor<64xi32>
  %end = tile.splat %n : tensor<64xi32>
  %wrapped = arith.remsi %rows, %end : tensor<64xi32>
  %promised = tile.hint contiguous %wrapped [64] : tensor<64xi32>
  block.expect contiguous %promised [64] within [64] : tensor<64xi32>
  %xs = tile.splat %x : !pointers
  %p = tile.offset %xs, %promised : !pointers, tensor<64xi32>
  %v = tile.load %p : !pointers
  %outs = tile.splat %out : !pointers
  %q = tile.offset %outs, %rows : !pointers, tensor<64xi32>
  %live = arith.cmpi slt, %rows, %end : tensor<64xi32>
  tile.store %q, %v MASK : !pointers
  return
}
