// RUN: sed 's/CLUSTER/2/' %s | tegula-opt --multicast | FileCheck %s --check-prefix=PAIRED
// RUN: sed 's/CLUSTER/1/' %s | tegula-opt --multicast | FileCheck %s --check-prefix=ALONE

// PAIRED:      ^bb0(%[[PROGRAM:.*]]: i32):
// PAIRED:        %[[PARTNER:.*]] = arith.xori %[[PROGRAM]], %c1_i32
// PAIRED-DAG:    %[[OWN:.*]] = arith.divui %[[PROGRAM]]
// PAIRED-DAG:    %[[OTHER:.*]] = arith.divui %[[PARTNER]]
// PAIRED:        arith.cmpi eq, %[[OWN]], %[[OTHER]]
// PAIRED:        block.tma_load {{.*}} common

// ALONE:     block.tma_load
// ALONE-NOT: common
#array = #block.window<argument 0, address "arg0", extents ["16", "4096"], strides ["32"], axes [1, 0]>
#ahead = #block.transfer<means = tma, kind = between_roles, channel = 0, slots = 3, ahead = true>
!buffer = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128]>>
!ring = !block.channel<3 of !buffer>
func.func @rows(%x: !tile.ptr<f16>, %first: i32, %end: i32, %step: i32) attributes {block.plan = #block.plan<
    warps = 4, registers = 64, resident = 1, producer_warps = 1, order = strided, cluster = CLUSTER>} {
  %ring = block.channel between_roles : !ring
  block.roles warps [4, 1] registers [0, 0] {
    block.for_each_program {
    ^bb0(%program: i32):
      scf.for %k = %first to %end step %step : i32 {
        %slot, %from = block.wait %ring : !ring
        block.release %slot of %ring : !ring
      }
    }
  }, {
    block.for_each_program {
    ^bb0(%program: i32):
      %row = arith.divui %program, %step : i32
      scf.for %k = %first to %end step %step : i32 {
        block.fill %ring : !ring {
        ^bb0(%to: !buffer):
          block.tma_load #array[%k, %row] to %to {block.transfer = #ahead} : !buffer
        }
      }
    }
  }
  return
}
