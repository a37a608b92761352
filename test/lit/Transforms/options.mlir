// RUN: tegula-opt %s --tile-to-block="target=gfx942 num-warps=2 num-stages=5 disable=gang,trim" | FileCheck %s
// RUN: tegula-opt %s --target=gfx942 --num-warps=2 --num-stages=5 --disable=gang,trim --tile-to-block | FileCheck %s
// RUN: not tegula-opt %s --tile-to-block=target=gfx1 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// CHECK: #block.registers<lanes [1, 2, 4, 8, 16, 32], warps [64]>
// CHECK: block.disabled = ["gang", "trim"], {{.*}}block.stages = 5 : i{{.*}}, block.target = "gfx942", block.warps = 2
// UNKNOWN: unknown target "gfx1"
module attributes {block.target = "sm_80", block.warps = 8} {
  func.func @kernel() {
    %i = tile.iota : tensor<128xi32>
    tile.print "i" %i : tensor<128xi32>
    return
  }
}
