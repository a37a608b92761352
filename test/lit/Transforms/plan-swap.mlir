// RUN: sed 's/LEFT/%a/; s/RIGHT/%negated/' %s | tegula-opt --plan | FileCheck %s --check-prefix=SWAPPED
// RUN: sed 's/LEFT/%a/; s/RIGHT/%b/' %s | tegula-opt --plan | FileCheck %s --check-prefix=KEPT
// RUN: sed 's/LEFT/%doubled/; s/RIGHT/%negated/' %s | tegula-opt --plan | FileCheck %s --check-prefix=KEPT

// SWAPPED: %[[NEGATED:.*]] = arith.negf
// SWAPPED: %[[WEIGHTS:.*]] = tile.transpose %[[NEGATED]]
// SWAPPED: %[[SUM:.*]] = tile.dot %[[WEIGHTS]], {{.*}} -> tensor<64x16xf32>
// SWAPPED: tile.transpose %[[SUM]]
// KEPT-NOT: tile.transpose
// KEPT: tile.dot {{.*}} -> tensor<16x64xf32>
!left = tensor<16x32xf16>
!right = tensor<32x64xf16>
!sum = tensor<16x64xf32>
func.func @product(%x: !tile.ptr<f16>, %out: !tile.ptr<f32>, %steps: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %start = arith.constant dense<0.0> : !sum
  %from_a = tile.splat %x : tensor<16x32x!tile.ptr<f16>>
  %from_b = tile.splat %x : tensor<32x64x!tile.ptr<f16>>
  %total = scf.for %i = %zero to %steps step %one iter_args(%sum = %start) -> !sum : i32 {
    %a = tile.load %from_a : tensor<16x32x!tile.ptr<f16>>
    %b = tile.load %from_b : tensor<32x64x!tile.ptr<f16>>
    %doubled = arith.addf %a, %a : !left
    %negated = arith.negf %b : !right
    %next = tile.dot LEFT, RIGHT, %sum : !left, !right -> !sum
    scf.yield %next : !sum
  }
  %to = tile.splat %out : tensor<16x64x!tile.ptr<f32>>
  tile.store %to, %total : tensor<16x64x!tile.ptr<f32>>
  return
}
