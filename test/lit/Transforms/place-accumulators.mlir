// RUN: tegula-opt %s --plan --lower-dots --assign-layouts --schedule --place-accumulators | FileCheck %s

// The computed operand lies beside the accumulator, which the loop hands on as a token.
// CHECK-LABEL: func @an_accumulator_stays
// CHECK:       block.allocate_columns 128 awaits 2
// CHECK:       block.ready {{.*}}block.columns = array<i64: 0>
// CHECK:       scf.for
// CHECK:         block.start_multiply "tcgen05.m128.f32.f16" {{.*}}block.columns = array<i64: 64, 0, 0>
// CHECK:         block.commit_products for 0
// CHECK-NEXT:    block.await pending 0 {{.*}} -> !pending
// CHECK:       block.commit_products for 1
// CHECK-NEXT:  block.await pending 0 {{.*}} -> tensor<128x64xf32
// CHECK:       block.free_columns
!left = tensor<128x32xf16>
!right = tensor<32x64xf16>
!sum = tensor<128x64xf32>
module attributes {block.target = "sm_100a", block.disabled = ["pipeline", "rotate"]} {
  func.func @an_accumulator_stays(%x: !tile.ptr<f16>, %out: !tile.ptr<f32>, %steps: i32) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %zeros = arith.constant dense<0.0> : !sum
    %from_a = tile.splat %x : tensor<128x32x!tile.ptr<f16>>
    %from_b = tile.splat %x : tensor<32x64x!tile.ptr<f16>>
    %b = tile.load %from_b : tensor<32x64x!tile.ptr<f16>>
    %total = scf.for %i = %zero to %steps step %one iter_args(%sum = %zeros) -> !sum : i32 {
      %a = tile.load %from_a : tensor<128x32x!tile.ptr<f16>>
      %negated = arith.negf %a : !left
      %next = tile.dot %negated, %b, %sum : !left, !right -> !sum
      scf.yield %next : !sum
    }
    %to = tile.splat %out : tensor<128x64x!tile.ptr<f32>>
    tile.store %to, %total : tensor<128x64x!tile.ptr<f32>>
    return
  }
}
