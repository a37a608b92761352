// RUN: sed 's/KIND/between_roles/' %s | tegula-opt --schedule | FileCheck %s --check-prefix=IN-FLIGHT
// RUN: sed 's/KIND/mbarriers/' %s | tegula-opt --schedule --disable=overlap | FileCheck %s --check-prefix=AHEAD

// Each product stays in flight into the next iteration, which frees its slot.
// IN-FLIGHT:      %[[NO_PRODUCT:.*]] = block.ready %
// IN-FLIGHT:      %[[NO_SLOT:.*]] = block.ready ->
// IN-FLIGHT:      %[[LAST:.*]]:2 = scf.for {{.*}} iter_args(%[[BEFORE:.*]] = %[[NO_PRODUCT]], %[[HELD:.*]] = %[[NO_SLOT]])
// IN-FLIGHT:        %[[SLOT:.*]], %[[RHS:.*]] = block.wait
// IN-FLIGHT-NEXT:   %[[PRODUCT:.*]] = block.start_multiply "wgmma.f32.f16" %{{.*}}, %[[RHS]], %[[BEFORE]]
// IN-FLIGHT-NEXT:   block.await pending 1
// IN-FLIGHT-NEXT:   block.release %[[HELD]]
// IN-FLIGHT-NEXT:   scf.yield %[[PRODUCT]], %[[SLOT]]
// IN-FLIGHT:      block.await pending 0 %[[LAST]]#0
// IN-FLIGHT-NEXT: block.release %[[LAST]]#1

// Without a producer, all slots are filled first, and each again once it is free.
// AHEAD-COUNT-3: block.fill %{{.*}} if
// AHEAD-NOT:     block.fill
// AHEAD:         scf.for
// AHEAD-NOT:       block.fill
// AHEAD:           block.start_multiply
// AHEAD-NEXT:      block.await pending 0
// AHEAD-NEXT:      block.release
// AHEAD:           block.fill %{{.*}} if
#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
#array = #block.window<argument 0, address "arg0", extents ["16", "4096"], strides ["32"], axes [1, 0]>
!buffer = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128]>>
!lhs = !block.buffer<tensor<64x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>>
!ring = !block.channel<3 of !buffer>
!result = tensor<64x16xf32, #rows>
func.func @accumulate(%x: !tile.ptr<f16>, %n: i32, %lhs: !lhs, %initial: !result) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 16 : i32
  %ring = block.channel KIND : !ring
  %total = scf.for %k = %zero to %n step %step iter_args(%accumulator = %initial) -> !result : i32 {
    block.fill %ring : !ring {
    ^bb0(%to: !buffer):
      block.tma_load #array[%zero, %k] to %to : !buffer
    }
    %slot, %rhs = block.wait %ring : !ring
    %next = block.multiply "wgmma.f32.f16" in #rows %lhs, %rhs, %accumulator : !lhs, !buffer -> !result
    block.release %slot of %ring : !ring
    scf.yield %next : !result
  }
  tile.print "total" %total : !result
  return
}
