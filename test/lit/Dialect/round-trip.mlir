// RUN: tegula-opt %s | tegula-opt | FileCheck %s

// CHECK-LABEL: func @accesses
// CHECK: tile.load %{{.*}} if %{{.*}} else %{{.*}} cache cg evict first volatile
// CHECK: tile.store %{{.*}}, %{{.*}} if %{{.*}} cache cs
// CHECK: tile.atomic add %{{.*}}, %{{.*}} if %{{.*}} acq_rel gpu
func.func @accesses(%p: tensor<8x!tile.ptr<f32>>, %live: tensor<8xi1>, %fill: tensor<8xf32>) {
  %x = tile.load %p if %live else %fill cache cg evict first volatile : tensor<8x!tile.ptr<f32>>
  tile.store %p, %x if %live cache cs : tensor<8x!tile.ptr<f32>>
  %old = tile.atomic add %p, %x if %live acq_rel gpu : tensor<8x!tile.ptr<f32>>
  return
}

!slot = !block.buffer<tensor<2x8xf16>, #block.memory<[1, 2, 4, 8]>>
!ring = !block.channel<3 of !slot>
#array = #block.window<argument 0, address "arg0", extents ["8", "arg1"], strides ["16"], axes [1, 0]>

// CHECK-LABEL: func @roles
// CHECK: %[[RING:.*]] = block.channel between_roles
// CHECK: block.roles warps [4, 1] registers [0, 0]
// CHECK:   %[[SLOT:.*]], %{{.*}} = block.wait %[[RING]]
// CHECK:   block.release %[[SLOT]] of %[[RING]]
// CHECK:   block.tma_load #window[%{{.*}}, %{{.*}}] to %{{.*}} common
func.func @roles(%x: !tile.ptr<f16>, %at: i32, %both: i1) {
  %ring = block.channel between_roles : !ring
  block.roles warps [4, 1] registers [0, 0] {
    %full, %tile = block.wait %ring : !ring
    block.release %full of %ring : !ring
  }, {
    block.fill %ring : !ring {
    ^bb0(%slot: !slot):
      block.tma_load #array[%at, %at] to %slot common %both : !slot
    }
  }
  return
}
