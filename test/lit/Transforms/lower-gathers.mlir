// RUN: tegula-opt %s --lower-gathers | FileCheck %s --implicit-check-not=block.share

// CHECK-LABEL: func @only_a_changing_table_is_written_in_the_loop
// CHECK:         %[[FIXED:.*]] = block.share %arg0
// CHECK:         scf.for {{.*}} iter_args(%[[CARRIED:.*]] = %arg0)
// CHECK:           %[[PICKS:.*]] = block.gather %[[FIXED]][%[[CARRIED]]]
// CHECK:           %[[CHANGING:.*]] = block.share %[[CARRIED]]
// CHECK:           block.gather %[[CHANGING]][%[[PICKS]]]
!tile = tensor<64xi32>
func.func @only_a_changing_table_is_written_in_the_loop(%table: !tile, %first: i32, %end: i32, %step: i32) {
  %last = scf.for %i = %first to %end step %step iter_args(%carried = %table) -> !tile : i32 {
    %picks = tile.gather %table[%carried] axis 0 : !tile, !tile -> !tile
    %next = tile.gather %carried[%picks] axis 0 : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  return
}
