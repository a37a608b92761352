// RUN: tegula-opt %s --analyze-accesses --stage-loads | FileCheck %s

// CHECK: #block.memory<[1, 3]>
// CHECK-LABEL: func @passes_through_shared_memory
// CHECK:         %[[X:.*]] = tile.load
// CHECK-NEXT:    %[[B:.*]] = block.share %[[X]]
// CHECK-NEXT:    %[[Y:.*]] = block.read %[[B]]
// CHECK-NEXT:    tile.store %{{.*}}, %[[Y]]
func.func @passes_through_shared_memory(%x: !tile.ptr<i32>) {
  %p = tile.splat %x : tensor<4x!tile.ptr<i32>>
  %i = tile.iota : tensor<4xi32>
  %q = tile.offset %p, %i : tensor<4x!tile.ptr<i32>>, tensor<4xi32>
  %v = tile.load %q {tile.shared_offsets = array<i32: 1, 3>} : tensor<4x!tile.ptr<i32>>
  tile.store %q, %v : tensor<4x!tile.ptr<i32>>
  return
}

// CHECK-LABEL: func @elements_never_share_an_offset
// CHECK-NOT:     block.share
func.func @elements_never_share_an_offset(%x: !tile.ptr<i32>) {
  %p = tile.splat %x : tensor<4x!tile.ptr<i32>>
  %i = tile.iota : tensor<4xi32>
  %q = tile.offset %p, %i : tensor<4x!tile.ptr<i32>>, tensor<4xi32>
  %v = tile.load %q {tile.shared_offsets = array<i32: 1, 1>} : tensor<4x!tile.ptr<i32>>
  tile.store %q, %v : tensor<4x!tile.ptr<i32>>
  return
}
