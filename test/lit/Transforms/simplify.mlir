// RUN: tegula-opt %s --simplify | FileCheck %s

// CHECK-LABEL: func @uniform_tiles_become_scalars
// CHECK-NEXT:    %[[SUM:.*]] = arith.addf %{{.*}} : f32
// CHECK-NEXT:    tile.splat %[[SUM]] : tensor<8xf32>
func.func @uniform_tiles_become_scalars(%a: f32, %b: f32) -> tensor<8xf32> {
  %x = tile.splat %a : tensor<8xf32>
  %y = tile.splat %b : tensor<8xf32>
  %sum = arith.addf %x, %y : tensor<8xf32>
  return %sum : tensor<8xf32>
}

// CHECK-LABEL: func @dots_accumulate
// CHECK-NEXT:    tile.dot %arg0, %arg0, %arg1
// CHECK-NEXT:    return
func.func @dots_accumulate(%x: tensor<16x16xf16>, %sum: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %d = tile.dot %x, %x, %zero : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %next = arith.addf %sum, %d : tensor<16x16xf32>
  return %next : tensor<16x16xf32>
}

// CHECK-LABEL: func @eight_bit_dots_keep_their_add
// CHECK:         arith.addf
func.func @eight_bit_dots_keep_their_add(%x: tensor<32x32xf8E5M2>, %sum: tensor<32x32xf32>)
    -> tensor<32x32xf32> {
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %d = tile.dot %x, %x, %zero : tensor<32x32xf8E5M2>, tensor<32x32xf8E5M2> -> tensor<32x32xf32>
  %next = arith.addf %sum, %d : tensor<32x32xf32>
  return %next : tensor<32x32xf32>
}

// CHECK-LABEL: func @values_that_only_feed_themselves_go
// CHECK-NOT:     iter_args
// CHECK:         tile.barrier
func.func @values_that_only_feed_themselves_go(%n: i32, %step: i32) {
  %last = scf.for %i = %step to %n step %step iter_args(%x = %n) -> i32 : i32 {
    tile.barrier
    %next = arith.muli %x, %x : i32
    scf.yield %next : i32
  }
  return
}

// CHECK-LABEL: func @unserved_eight_bit_factors_are_widened
// CHECK:         tile.dot {{.*}} : tensor<16x16xf16>, tensor<16x16xf16>
func.func @unserved_eight_bit_factors_are_widened(%x: tensor<16x16xf8E5M2FNUZ>, %sum: tensor<16x16xf32>)
    -> tensor<16x16xf32> {
  %d = tile.dot %x, %x, %sum : tensor<16x16xf8E5M2FNUZ>, tensor<16x16xf8E5M2FNUZ> -> tensor<16x16xf32>
  return %d : tensor<16x16xf32>
}

// CHECK-LABEL: func @uniform_factors_meet_as_scalars
// CHECK-NEXT:    %[[BOTH:.*]] = arith.muli %arg1, %arg2 : i32
// CHECK-NEXT:    %[[TILE:.*]] = tile.splat %[[BOTH]]
// CHECK-NEXT:    arith.muli %arg0, %[[TILE]]
// CHECK-NEXT:    return
func.func @uniform_factors_meet_as_scalars(%k: tensor<8xi32>, %a: i32, %b: i32) -> tensor<8xi32> {
  %x = tile.splat %a : tensor<8xi32>
  %y = tile.splat %b : tensor<8xi32>
  %inner = arith.muli %k, %x : tensor<8xi32>
  %outer = arith.muli %inner, %y : tensor<8xi32>
  return %outer : tensor<8xi32>
}
