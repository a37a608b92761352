// RUN: tegula-opt %s --weaken-acquires | FileCheck %s

// CHECK-LABEL: func @learns_nothing
// CHECK-NEXT:    tile.atomic add {{.*}} release gpu
func.func @learns_nothing(%p: !tile.ptr<i32>, %x: i32) {
  %old = tile.atomic add %p, %x acq_rel gpu : !tile.ptr<i32>
  %y = tile.load %p : !tile.ptr<i32>
  return
}

// CHECK-LABEL: func @learns_from_another_atomic
// CHECK-NEXT:    tile.atomic xchg {{.*}} acq_rel gpu
// CHECK-NEXT:    tile.atomic add {{.*}} acq_rel gpu
// CHECK-NEXT:    tile.store
// CHECK-NEXT:    tile.atomic max {{.*}} release gpu
func.func @learns_from_another_atomic(%p: !tile.ptr<i32>, %x: i32) {
  %used = tile.atomic xchg %p, %x acq_rel gpu : !tile.ptr<i32>
  %unused = tile.atomic add %p, %x acq_rel gpu : !tile.ptr<i32>
  tile.store %p, %used : !tile.ptr<i32>
  %last = tile.atomic max %p, %x acq_rel gpu : !tile.ptr<i32>
  return
}
