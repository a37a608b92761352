// RUN: sed 's/SECOND/%x/' %s | tegula-opt --fuse-reductions | FileCheck %s --check-prefix=INDEPENDENT
// RUN: sed 's/SECOND/%centred/' %s | tegula-opt --fuse-reductions | FileCheck %s --check-prefix=DEPENDENT

// INDEPENDENT:      %[[BOTH:.*]]:2 = tile.reduce %arg0, %arg0
// INDEPENDENT:        arith.addf
// INDEPENDENT-NEXT:   arith.maxnumf
// INDEPENDENT:      tile.splat %[[BOTH]]#0
// INDEPENDENT-NOT:  tile.reduce

// DEPENDENT-COUNT-2: tile.reduce %{{[a-z0-9]+}} axis 0
!row = tensor<512xf32, #block.registers<lanes [4, 8, 16, 32, 64], warps [128, 256]>>
func.func @row(%x: !row) {
  %sum = tile.reduce %x axis 0 : !row -> f32 {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  %sums = tile.splat %sum : !row
  %centred = arith.subf %x, %sums : !row
  %top = tile.reduce SECOND axis 0 : !row -> f32 {
  ^bb0(%a: f32, %b: f32):
    %c = arith.maxnumf %a, %b : f32
    tile.yield %c : f32
  }
  return
}
