// RUN: tegula-opt %s --lower-dots | FileCheck %s --implicit-check-not=tile.dot

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
!buffer = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128]>>
!lhs = tensor<64x16xf16>
!rhs = tensor<16x16xf16>
!result = tensor<64x16xf32>

// CHECK-LABEL: func @from_registers
// CHECK-NEXT:    block.multiply "mma.f32.f16" in #registers %arg0, %arg1, %arg2
func.func @from_registers(%a: !lhs, %b: !rhs, %c: !result) {
  %d = tile.dot %a, %b, %c {block.product = #block.product<instruction = "mma.f32.f16", layout = #rows>}
      : !lhs, !rhs -> !result
  tile.print "d" %d : !result
  return
}

// CHECK-LABEL: func @from_new_buffers
// CHECK-DAG:     %[[A:.*]] = block.share %arg0
// CHECK-DAG:     %[[B:.*]] = block.share %arg1
// CHECK:         block.multiply "wgmma.f32.f16" in #registers %[[A]], %[[B]], %arg2
func.func @from_new_buffers(%a: !lhs, %b: !rhs, %c: !result) {
  %d = tile.dot %a, %b, %c
      {block.product = #block.product<instruction = "wgmma.f32.f16", layout = #rows, shared_lhs = true>}
      : !lhs, !rhs -> !result
  tile.print "d" %d : !result
  return
}

// CHECK-LABEL: func @from_a_slot
// CHECK:         %[[SLOT:.*]], %[[BUFFER:.*]] = block.wait
// CHECK-NEXT:    %[[VIEW:.*]] = block.view %[[BUFFER]]
// CHECK-NEXT:    block.multiply "wgmma.f32.f16" in #registers %arg0, %[[VIEW]], %arg1
// CHECK-NEXT:    block.release %[[SLOT]]
func.func @from_a_slot(%a: !lhs, %c: !result) {
  %ring = block.channel between_roles : !block.channel<3 of !buffer>
  %slot, %from = block.wait %ring : !block.channel<3 of !buffer>
  %tile = block.read %from : !buffer -> !rhs
  %b = tile.transpose %tile [1, 0] : !rhs -> !rhs
  %d = tile.dot %a, %b, %c {block.product = #block.product<instruction = "wgmma.f32.f16", layout = #rows>}
      : !lhs, !rhs -> !result
  tile.print "d" %d : !result
  block.release %slot of %ring : !block.channel<3 of !buffer>
  return
}
