// RUN: tegula-opt %s --take-turns | FileCheck %s
// RUN: tegula-opt %s --disable=overlap --take-turns | FileCheck %s --check-prefix=OFF
// OFF-NOT: block.prioritize

#lhs = #block.registers<lanes [16, 32, 64, 128, 256, 8], warps [0, 0, 0]>
#rhs = #block.registers<lanes [1, 2, 4, 8, 16, 256], warps [0, 0, 0]>
#sums = #block.registers<lanes [32, 64, 128, 256, 512, 4], warps [0, 0, 0]>
!left = !block.buffer<tensor<32x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 64, 128, 256]>>
!lhs = tensor<32x16xf16, #lhs>
!rhs = tensor<16x32xf16, #rhs>
!sums = tensor<32x32xf32, #sums>

module attributes {block.target = "gfx950", block.warps = 8} {
  // CHECK-LABEL: func @turns
  // CHECK:         block.await_copies pending 1
  // CHECK-NEXT:    tile.barrier
  // CHECK:         %[[LATE:.*]] = arith.cmpi uge, %{{.*}}, %c4
  // CHECK-NEXT:    scf.if %[[LATE]]
  // CHECK-NEXT:      tile.barrier
  // CHECK:         scf.for
  // CHECK-NEXT:      block.commit_copies
  // CHECK-NEXT:      block.read
  // CHECK-NEXT:      block.await_copies pending 1
  // CHECK-NEXT:      tile.barrier
  // CHECK-NEXT:      block.prioritize 1
  // CHECK-NEXT:      block.multiply
  // CHECK-NEXT:      block.prioritize 0
  // CHECK-NEXT:      tile.barrier
  // CHECK-NEXT:      scf.yield
  // CHECK:         %[[EARLY:.*]] = arith.cmpi ult, %{{.*}}, %c4
  // CHECK-NEXT:    scf.if %[[EARLY]]
  // CHECK-NEXT:      tile.barrier
  func.func @turns(%first: i32, %end: i32, %step: i32, %b: !rhs, %zeros: !sums) {
    %slot = block.buffer_at 0 + %first * 1024 : !left
    scf.for %i = %first to %end step %step iter_args(%sum = %zeros) -> !sums : i32 {
      block.await_copies pending 1
      tile.barrier
      block.commit_copies
      %a = block.read %slot : !left -> !lhs
      %next = block.multiply "mfma.f32.32x32x16.f16" in #sums %a, %b, %sum : !lhs, !rhs -> !sums
      scf.yield %next : !sums
    }
    return
  }

  // CHECK-LABEL: func @two_slots
  // CHECK-NOT:     block.prioritize
  func.func @two_slots(%first: i32, %end: i32, %step: i32, %a: !lhs, %b: !rhs, %zeros: !sums) {
    scf.for %i = %first to %end step %step iter_args(%sum = %zeros) -> !sums : i32 {
      block.await_copies pending 0
      tile.barrier
      %next = block.multiply "mfma.f32.32x32x16.f16" in #sums %a, %b, %sum : !lhs, !rhs -> !sums
      scf.yield %next : !sums
    }
    return
  }

  // With half of the warps behind, it would no longer order what it was put there for.
  // CHECK-LABEL: func @another_barrier
  // CHECK-NOT:     block.prioritize
  func.func @another_barrier(%first: i32, %end: i32, %step: i32, %a: !lhs, %b: !rhs, %zeros: !sums) {
    scf.for %i = %first to %end step %step iter_args(%sum = %zeros) -> !sums : i32 {
      block.await_copies pending 1
      tile.barrier
      %next = block.multiply "mfma.f32.32x32x16.f16" in #sums %a, %b, %sum : !lhs, !rhs -> !sums
      tile.barrier
      scf.yield %next : !sums
    }
    return
  }
}
