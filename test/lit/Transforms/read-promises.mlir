// RUN: sed 's/SIMULATED/1/' %s | tegula-opt --read-promises | FileCheck %s --check-prefixes=CHECK,CHECKED
// RUN: sed 's/SIMULATED/0/' %s | tegula-opt --read-promises | FileCheck %s --implicit-check-not=block.expect

module attributes {block.simulated = SIMULATED} {
  // CHECK-LABEL: func @of_the_starts_of_runs
  // CHECK:         %[[HINT:.*]] = tile.hint multiple_of
  // CHECKED-NEXT:  block.expect multiple_of %[[HINT]] [16] within [64]
  func.func @of_the_starts_of_runs() {
    %i = tile.iota : tensor<64xi32>
    %j = tile.hint multiple_of %i [16] : tensor<64xi32>
    return
  }

  // CHECK-LABEL: func @of_every_element
  // CHECK:         tile.hint each_multiple_of
  func.func @of_every_element(%p: tensor<64x!tile.ptr<i32>>) {
    %i = tile.load %p : tensor<64x!tile.ptr<i32>>
    %j = tile.hint multiple_of %i [16] : tensor<64xi32>
    return
  }

  // CHECK-LABEL: func @assumption
  // CHECKED-NEXT:  block.expect %arg0
  // CHECK-NEXT:    return
  func.func @assumption(%holds: i1) {
    tile.assume %holds : i1
    return
  }
}
