// RUN: sed 's/LENGTH/65536/g' %s | tegula-opt --plan | FileCheck %s --check-prefix=LONG
// RUN: sed 's/LENGTH/16384/g' %s | tegula-opt --plan | FileCheck %s --check-prefix=SHORT

// LONG: #block.plan<warps = 32, {{.*}} cluster = 8, spread = true>
// SHORT: #block.plan<warps = 16,
// SHORT-NOT: spread
module attributes {block.sample = array<i64: 4096, 1, 1, 1>, block.warps = 16} {
  func.func @row(%out: !tile.ptr<i32>) {
    %row = tile.iota : tensor<LENGTHxi32>
    %sum = tile.reduce %row axis 0 : tensor<LENGTHxi32> -> i32 {
    ^bb0(%a: i32, %b: i32):
      %c = arith.addi %a, %b : i32
      tile.yield %c : i32
    }
    tile.store %out, %sum : !tile.ptr<i32>
    return
  }
}
