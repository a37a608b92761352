// RUN: sed 's/ORDER/strided/' %s | tegula-opt --lower-programs | FileCheck %s --check-prefix=STRIDED
// RUN: sed 's/ORDER/queued/' %s | tegula-opt --lower-programs | FileCheck %s --check-prefix=QUEUED

// STRIDED:      %[[BLOCK:.*]] = tile.program_id 0
// STRIDED-NEXT: %[[BLOCKS:.*]] = tile.num_programs 0
// STRIDED-NEXT: %[[END:.*]] = block.launch_value "grid0 * grid1 * grid2"
// STRIDED-NEXT: scf.for %[[PROGRAM:.*]] = %[[BLOCK]] to %[[END]] step %[[BLOCKS]]
// STRIDED-NEXT:   tile.store %arg0, %[[PROGRAM]]

// One thread of the last role draws, and all five warps fetch.
// QUEUED:      block.init_barrier {{.*}} arrivals 1
// QUEUED:      block.init_barrier {{.*}} arrivals 5
// QUEUED:      block.roles
// QUEUED:        scf.while
// QUEUED:          tile.store
// QUEUED-NOT:      block.draw
// QUEUED:          block.wait_phase
// QUEUED-NEXT:     %[[NEXT:.*]] = block.fetch 80
// QUEUED:          block.arrive
// QUEUED:          scf.condition(%{{.*}}) %[[NEXT]]
// QUEUED:      }, {
// QUEUED:        scf.while
// QUEUED:          block.launch_value "queue"
// QUEUED:          block.draw
// QUEUED:          block.wait_phase
// QUEUED-NEXT:     block.post %{{.*}} at 80
// QUEUED:          block.fetch 80
func.func @persistent(%out: !tile.ptr<i32>) attributes {
    block.plan = #block.plan<warps = 4, registers = 64, resident = 1, producer_warps = 1, order = ORDER>} {
  block.roles warps [4, 1] registers [0, 0] attributes {block.barriers = 64} {
    block.for_each_program {
    ^bb0(%program: i32):
      tile.store %out, %program : !tile.ptr<i32>
    }
  }, {
    block.for_each_program {
    ^bb0(%program: i32):
    }
  }
  return
}
