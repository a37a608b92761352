// RUN: tegula-opt %s --expand-windows | FileCheck %s

// CHECK-LABEL: func @checked_axes_have_two_edges
// CHECK-NOT:     tile.window
// CHECK:         %[[POINTERS:.*]] = tile.offset {{.*}} : tensor<64x!tile.ptr<f16>>
// CHECK:         arith.cmpi sle
// CHECK:         arith.cmpi sgt
// CHECK:         arith.andi
// CHECK:         %[[MASK:.*]] = arith.andi
// CHECK:         tile.load %[[POINTERS]] if %[[MASK]]
func.func @checked_axes_have_two_edges(%x: !tile.ptr<f16>, %first: i32, %length: i64) {
  %one = arith.constant 1 : i64
  %p, %inside = tile.window %x[%first] strides [%one] within [%length] along [0] : tensor<64x!tile.ptr<f16>>
  %v = tile.load %p if %inside : tensor<64x!tile.ptr<f16>>
  return
}

// CHECK-LABEL: func @an_argument_is_left_for_a_guard
// CHECK-NOT:     tile.hint
// CHECK-NOT:     arith.cmpi
func.func @an_argument_is_left_for_a_guard(%x: !tile.ptr<f16>, %first: i32) {
  %one = arith.constant 1 : i64
  %p, %inside = tile.window %x[%first] strides [%one] within [] along [] aligned : tensor<64x!tile.ptr<f16>>
  return
}

// CHECK-LABEL: func @a_loaded_base_is_taken_on_its_promise
// CHECK:         %[[BASE:.*]] = tile.load
// CHECK:         tile.hint each_multiple_of %[[BASE]] [16]
func.func @a_loaded_base_is_taken_on_its_promise(%table: !tile.ptr<!tile.ptr<f16>>, %first: i32) {
  %one = arith.constant 1 : i64
  %x = tile.load %table : !tile.ptr<!tile.ptr<f16>>
  %p, %inside = tile.window %x[%first] strides [%one] within [] along [] aligned : tensor<64x!tile.ptr<f16>>
  return
}
