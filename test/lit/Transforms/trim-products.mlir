// RUN: sed 's/OTHER/%cleared/' %s | tegula-opt --trim-products | FileCheck %s --check-prefix=BOTH
// RUN: sed 's/OTHER/%b/' %s | tegula-opt --trim-products | FileCheck %s --check-prefix=ONE

// BOTH-NOT: arith.select
// BOTH: tile.dot {{.*}}block.extents = array<i64: 64, 48, 48>
// ONE: arith.select
// ONE: tile.dot {{.*}}block.extents = array<i64: 64, 48, 64>
!half = tensor<64x64xf16>
!pointers = tensor<64x64x!tile.ptr<f32>>
func.func @product(%x: f16, %out: !tile.ptr<f32>) {
  %iota = tile.iota : tensor<64xi32>
  %limit = arith.constant dense<48> : tensor<64xi32>
  %live = arith.cmpi slt, %iota, %limit : tensor<64xi32>
  %row = tile.reshape %live : tensor<64xi1> -> tensor<1x64xi1>
  %across = tile.broadcast %row : tensor<1x64xi1> -> tensor<64x64xi1>
  %column = tile.reshape %live : tensor<64xi1> -> tensor<64x1xi1>
  %down = tile.broadcast %column : tensor<64x1xi1> -> tensor<64x64xi1>
  %zero = arith.constant dense<0.0> : !half
  %b = tile.splat %x : !half
  %a = arith.select %across, %b, %zero : tensor<64x64xi1>, !half
  %cleared = arith.select %down, %b, %zero : tensor<64x64xi1>, !half
  %start = arith.constant dense<0.0> : tensor<64x64xf32>
  %sum = tile.dot %a, OTHER, %start : !half, !half -> tensor<64x64xf32>
  %to = tile.splat %out : !pointers
  tile.store %to, %sum if %across : !pointers
  return
}
