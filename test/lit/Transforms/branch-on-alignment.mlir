// RUN: sed 's/LENGTH/1024/g' %s | tegula-opt --branch-on-alignment | FileCheck %s --check-prefix=LONG
// RUN: sed 's/LENGTH/128/g' %s | tegula-opt --branch-on-alignment | FileCheck %s --check-prefix=SHORT

// Four words are a vector, so no more than that is asked.
// LONG:      %[[START:.*]] = tile.load %arg1
// LONG:      %[[REST:.*]] = arith.andi %[[START]], %c3_i32
// LONG:      %[[IS_ROUND:.*]] = arith.cmpi eq, %[[REST]], %c0_i32
// LONG-NEXT: scf.if %[[IS_ROUND]]
// LONG-NEXT:   %[[ROUND:.*]] = tile.hint each_multiple_of %[[START]] [4]
// LONG:        tile.offset %arg0, %[[ROUND]]
// LONG:        tile.store
// LONG-NEXT: } else {
// LONG:        tile.offset %arg0, %[[START]]
// LONG:        tile.store

// SHORT:     tile.load
// SHORT-NOT: scf.if
!pointers = tensor<LENGTHx!tile.ptr<i32>>
module attributes {block.sample = array<i64: 4096, 8192>} {
  func.func @count(%out: !tile.ptr<i32>, %table: !tile.ptr<i32>) {
    %start = tile.load %table : !tile.ptr<i32>
    %first = tile.offset %out, %start : !tile.ptr<i32>, i32
    %firsts = tile.splat %first : !pointers
    %i = tile.iota : tensor<LENGTHxi32>
    %p = tile.offset %firsts, %i : !pointers, tensor<LENGTHxi32>
    tile.store %p, %i : !pointers
    return
  }
}
