// RUN: sed 's/STRIDE/4096/' %s | tegula-opt --hoist-addresses | FileCheck %s --check-prefixes=CHECK,NARROW
// RUN: sed 's/STRIDE/4294967296/' %s | tegula-opt --hoist-addresses | FileCheck %s --check-prefixes=CHECK,WIDE

// NARROW:     block.guards = [{{.*}}"arg2 <= 2147483647"
// CHECK:      %[[FIRST:.*]] = tile.offset
// CHECK-NEXT: scf.for
// NARROW:       block.launch_value "arg2"
// WIDE-NOT:     block.launch_value
// CHECK:        %[[PAGE:.*]] = arith.muli
// CHECK-NEXT:   tile.offset %[[FIRST]], %[[PAGE]]
!pointers = tensor<512x!tile.ptr<f32>>
module attributes {block.sample = array<i64: 4096, 8192, STRIDE, 3>} {
func.func @pages(%cache: !tile.ptr<f32>, %out: !tile.ptr<f32>, %stride: i64, %steps: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %iota = tile.iota : tensor<512xi32>
  %columns = arith.extsi %iota : tensor<512xi32> to tensor<512xi64>
  %base = tile.splat %cache : !pointers
  %outs = tile.splat %out : !pointers
  %strides = tile.splat %stride : tensor<512xi64>
  scf.for %i = %c0 to %steps step %c1 : i32 {
    %page = tile.splat %i : tensor<512xi32>
    %wide = arith.extsi %page : tensor<512xi32> to tensor<512xi64>
    %start = arith.muli %wide, %strides : tensor<512xi64>
    %offsets = arith.addi %start, %columns : tensor<512xi64>
    %p = tile.offset %base, %offsets : !pointers, tensor<512xi64>
    %x = tile.load %p {block.access = #block.access<axis 0, width 4, strides [1]>} : !pointers
    tile.store %outs, %x : !pointers
  }
  return
}
}
