// RUN: sed 's/LENGTH/128/g' %s | tegula-opt --plan | FileCheck %s --check-prefix=GANGED
// RUN: sed 's/LENGTH/4096/g' %s | tegula-opt --plan | FileCheck %s --check-prefix=ALONE
// RUN: sed 's/LENGTH/128/g' %s | tegula-opt --disable=gang --plan | FileCheck %s --check-prefix=ALONE

// GANGED: #block.plan<warps = 1, {{.*}} order = ganged>
// ALONE: #block.plan<warps = 4,
// ALONE-NOT: ganged
!pointers = tensor<LENGTHx!tile.ptr<i32>>
module attributes {block.sample = array<i64: 4096, 1, 1, 1>} {
  func.func @count(%out: !tile.ptr<i32>) {
    %i = tile.iota : tensor<LENGTHxi32>
    %outs = tile.splat %out : !pointers
    %p = tile.offset %outs, %i : !pointers, tensor<LENGTHxi32>
    tile.store %p, %i : !pointers
    return
  }
}
