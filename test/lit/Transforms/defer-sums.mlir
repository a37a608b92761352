// RUN: sed 's/TERMS/%y/' %s | tegula-opt --defer-sums | FileCheck %s
// RUN: sed 's/TERMS/%x/' %s | tegula-opt --defer-sums | FileCheck %s --check-prefix=SIGNED

// CHECK:      %[[PARTS:.*]] = scf.for {{.*}} -> (tensor<128xf32,
// CHECK:        tile.reduce {{.*}} : tensor<128x4x1xf32,
// CHECK:        scf.yield
// CHECK-NEXT: }
// CHECK-NEXT: %[[TOTAL:.*]] = tile.reduce %[[PARTS]] axis 0
// CHECK:      tile.store %arg1, %[[TOTAL]]

// SIGNED:     scf.for {{.*}} -> (f32)
!row = tensor<512xf32, #block.registers<lanes [4, 8, 16, 32, 64], warps [128, 256]>>
func.func @row(%x: !row, %out: !tile.ptr<f32>, %start: f32, %steps: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %total = scf.for %i = %c0 to %steps step %c1 iter_args(%old = %start) -> f32 : i32 {
    %y = arith.mulf %x, %x : !row
    %sum = tile.reduce TERMS axis 0 : !row -> f32 {
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    %new = arith.addf %old, %sum : f32
    scf.yield %new : f32
  }
  tile.store %out, %total : !tile.ptr<f32>
  return
}
