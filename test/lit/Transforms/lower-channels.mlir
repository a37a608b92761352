// RUN: tegula-opt %s --lower-channels | FileCheck %s --implicit-check-not=block.channel

#flat = #block.registers<lanes [8, 16, 32, 64, 128], warps [0, 0]>
#array = #block.window<argument 0, address "arg0", extents ["16", "4096"], strides ["32"], axes [1, 0]>
#access = #block.access<axis 1, width 8, strides [16, 1]>
!buffer = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128]>>
!ring = !block.channel<3 of !buffer>
!pointers = tensor<16x16x!tile.ptr<f16>, #flat>

// CHECK-LABEL: func @copy_groups
// CHECK-NOT:     barrier
// CHECK:         %[[TO:.*]] = block.buffer_at 2048 + %{{.*}} * 1024
// CHECK-NEXT:    scf.if %arg1
// CHECK-NEXT:      block.async_copy %arg0 to %[[TO]] {{.*}}
// CHECK-NEXT:    }
// CHECK-NEXT:    block.commit_copies
// CHECK:         %[[FROM:.*]] = block.buffer_at 2048
// CHECK-NEXT:    block.await_copies pending 1
// CHECK-NEXT:    tile.barrier
// CHECK-NEXT:    block.read %[[FROM]]
// CHECK-NEXT:    return
func.func @copy_groups(%p: !pointers, %more: i1) {
  %ring = block.channel copy_groups {block.offset = 2048} : !ring
  block.fill %ring if %more : !ring {
  ^bb0(%to: !buffer):
    block.async_copy %p to %to {access = #access} : !pointers, !buffer
  }
  %slot, %from = block.wait %ring : !ring
  %tile = block.read %from : !buffer -> tensor<16x16xf16, #flat>
  block.release %slot of %ring : !ring
  return
}

// A slot is full after one arrival and its bytes, and free after one for each consumer warp.
// CHECK-LABEL: func @between_roles
// CHECK:         %[[FULL:.*]] = block.mbarrier_at 3072[
// CHECK-NEXT:    block.init_barrier %[[FULL]] arrivals 1
// CHECK:         %[[FREE:.*]] = block.mbarrier_at 3096[
// CHECK-NEXT:    block.init_barrier %[[FREE]] arrivals 4
// CHECK:         block.fence shared
// CHECK:         tile.barrier
// CHECK-NEXT:    block.roles
// CHECK-NEXT:      scf.for {{.*}} iter_args(%[[SLOT:.*]] = %{{.*}}, %[[PHASE:.*]] = %{{.*}}) -> (i32, i32)
// CHECK:             %[[FULL:.*]] = block.mbarrier_at 3072[%[[SLOT]]]
// CHECK-NEXT:        block.wait_phase %[[FULL]], %[[PHASE]]
// CHECK-NEXT:        block.read
// CHECK-NEXT:        block.fence shared
// CHECK-NEXT:        block.sync warp
// CHECK:             %[[FREE:.*]] = block.mbarrier_at 3096[%[[SLOT]]]
// CHECK-NEXT:        block.arrive %[[FREE]]
// CHECK:         }, {
// CHECK-NEXT:      scf.for {{.*}} iter_args(%[[SLOT:.*]] = %{{.*}}, %[[PHASE:.*]] = %{{.*}}) -> (i32, i32)
// CHECK:             %[[FREE:.*]] = block.mbarrier_at 3096[%[[SLOT]]]
// CHECK:             block.wait_phase %[[FREE]]
// CHECK-NEXT:        %[[FULL:.*]] = block.mbarrier_at 3072[%[[SLOT]]]
// CHECK-NEXT:        block.elect
// CHECK:               block.expect_bytes %[[FULL]], 512
// CHECK-NEXT:          block.tma_load {{.*}} signals %[[FULL]]
func.func @between_roles(%x: !tile.ptr<f16>, %first: i32, %end: i32, %step: i32) {
  %ring = block.channel between_roles {block.barriers = 3072} : !ring
  block.roles warps [4, 1] registers [0, 0] {
    scf.for %k = %first to %end step %step : i32 {
      %slot, %from = block.wait %ring : !ring
      %tile = block.read %from : !buffer -> tensor<16x16xf16, #flat>
      block.release %slot of %ring : !ring
    }
  }, {
    scf.for %k = %first to %end step %step : i32 {
      block.fill %ring : !ring {
      ^bb0(%to: !buffer):
        block.tma_load #array[%first, %k] to %to : !buffer
      }
    }
  }
  return
}

// CHECK-LABEL: func @a_slot_that_is_filled_once_is_never_freed
// CHECK:         block.init_barrier {{.*}} arrivals 128
// CHECK-NOT:     block.wait_phase
// CHECK:         block.async_copy
// CHECK-NEXT:    block.arrive_after_copies
// CHECK:         block.wait_phase
// CHECK-NEXT:    return
func.func @a_slot_that_is_filled_once_is_never_freed(%p: !pointers) {
  %ring = block.channel mbarriers : !block.channel<1 of !buffer>
  block.fill %ring : !block.channel<1 of !buffer> {
  ^bb0(%to: !buffer):
    block.async_copy %p to %to {access = #access} : !pointers, !buffer
  }
  %slot, %from = block.wait %ring : !block.channel<1 of !buffer>
  block.release %slot of %ring : !block.channel<1 of !buffer>
  return
}
