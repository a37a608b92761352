// DEFINE: %{split} = tegula-opt --lower-dots --split-roles --schedule-programs --multicast --assign-layouts \
// DEFINE:     --schedule --place-accumulators --place-buffers --insert-barriers --split-products
// RUN: sed 's/ORDER/strided/' %s | %{split} | FileCheck %s --check-prefixes=CHECK,ALONE
// RUN: sed 's/ORDER/strided, cluster = 2/' %s | %{split} | FileCheck %s --check-prefixes=CHECK,PAIR
// RUN: sed 's/ORDER/strided, cluster = 2/' %s | %{split} --lower-programs --lower-channels | FileCheck %s --check-prefix=BYTES
// RUN: sed 's/ORDER/queued/' %s | %{split} --lower-programs | FileCheck %s --check-prefix=QUEUED

// CHECK:      block.allocate_columns 128 awaits 1 hand_overs 1
// CHECK-NEXT: block.roles warps [4, 1, 1] registers [240, 24, 24]

// The consumers give the columns back before they store.
// CHECK-NOT:    block.wait
// CHECK:        block.await
// CHECK-NEXT:   block.hand_over 0
// CHECK:        tile.store

// The multiplier starts from zero, and never waits for its products.
// CHECK:      }, {
// PAIR:         tile.program_id 0
// CHECK:        block.take_over 0 ahead
// CHECK:        scf.for {{.*}} iter_args(%[[HOLDS:.*]] = %false{{.*}})
// CHECK-NEXT:     %[[SUM:.*]] = block.in_columns if %[[HOLDS]]
// CHECK-NEXT:     %[[SLOT:.*]], %[[FROM:.*]]:2 = block.wait
// CHECK-NEXT:     block.start_multiply {{.*}} %[[FROM]]#0, %[[FROM]]#1, %[[SUM]]
// CHECK-NEXT:     block.release %[[SLOT]]
// CHECK-NEXT:     scf.yield %true
// CHECK-NEXT:   }
// CHECK-NEXT:   block.commit_products for 0

// Each block of a pair loads half of the right operand.
// CHECK:      }, {
// CHECK:        block.tma_load
// ALONE-NOT:    block.extents
// PAIR-NEXT:    block.tma_load {{.*}}block.extents = array<i64: 64, 64>
// CHECK:      block.free_columns

// BYTES:      block.arrive_after_products
// BYTES:      block.expect_bytes %{{.*}}, 49152

// QUEUED-NOT: block.draw
// QUEUED:     %[[NEXT:.*]] = block.cancel_block
// QUEUED:     block.post %[[NEXT]]
#left = #block.window<argument 0, address "arg0", extents ["4096", "128"], strides ["8192"], axes [1, 0]>
#right = #block.window<argument 0, address "arg0", extents ["128", "4096"], strides ["256"], axes [1, 0]>
#product = #block.product<instruction = "tcgen05.m128.f32.f16", shared_lhs = true,
                          layout = <lanes [2, 4, 128, 256, 512], warps [4096, 8192]>>
!left = !block.buffer<tensor<128x64xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 144, 288, 512, 1024, 2048, 4096]>>
!right = !block.buffer<tensor<64x128xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 4096, 72, 144, 288, 512, 1024, 2048]>>
!ring = !block.channel<3 of !left, !right>
!sum = tensor<128x128xf32>
module attributes {block.target = "sm_100a"} {
  func.func @product(%x: !tile.ptr<f16>, %out: !tile.ptr<f32>, %first: i32, %end: i32, %step: i32) attributes {
      block.plan = #block.plan<warps = 4, registers = 240, resident = 1, producer_warps = 1,
                               producer_registers = 24, order = ORDER>} {
    %ring = block.channel between_roles : !ring
    %zeros = arith.constant dense<0.0> : !sum
    %total = scf.for %k = %first to %end step %step iter_args(%sum = %zeros) -> !sum : i32 {
      block.fill %ring : !ring {
      ^bb0(%left: !left, %right: !right):
        block.tma_load #left[%k, %first] to %left : !left
        block.tma_load #right[%first, %k] to %right : !right
      }
      %slot, %from:2 = block.wait %ring : !ring
      %a = block.read %from#0 : !left -> tensor<128x64xf16>
      %b = block.read %from#1 : !right -> tensor<64x128xf16>
      %next = tile.dot %a, %b, %sum {block.product = #product} : tensor<128x64xf16>, tensor<64x128xf16> -> !sum
      block.release %slot of %ring : !ring
      scf.yield %next : !sum
    }
    %to = tile.splat %out : tensor<128x128x!tile.ptr<f32>>
    tile.store %to, %total : tensor<128x128x!tile.ptr<f32>>
    return
  }
}
