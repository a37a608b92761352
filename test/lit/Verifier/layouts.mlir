// What a kernel must keep to once its tiles have layouts.
// RUN: tegula-opt %s --split-input-file --verify-diagnostics --prepare-divisors

func.func @no_layout() {
  // expected-error @+1 {{this tile has no layout; run --assign-layouts first}}
  %i = tile.iota : tensor<128xi32>
  return
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
func.func @dot(%x: tensor<16x16xf32, #flat>) {
  // expected-error @+1 {{run --lower-dots first}}
  %d = tile.dot %x, %x, %x : tensor<16x16xf32, #flat>, tensor<16x16xf32, #flat> -> tensor<16x16xf32, #flat>
  return
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
!flat = tensor<128xf32, #flat>
func.func @gather(%x: !flat, %i: tensor<128xi32, #flat>) {
  // expected-error @+1 {{run --lower-gathers first}}
  %y = tile.gather %x[%i] axis 0 : !flat, tensor<128xi32, #flat> -> !flat
  return
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
#other = #block.registers<lanes [2, 4, 8, 16, 32], warps [64, 1]>
!other = tensor<128xf32, #other>
func.func @gathered(%x: !block.buffer<tensor<2xf32>, #block.memory<[1]>>, %i: tensor<128xi32, #flat>) {
  // expected-error @+1 {{has layouts that need a conversion}}
  %y = block.gather %x[%i] axis 0
      : !block.buffer<tensor<2xf32>, #block.memory<[1]>>, tensor<128xi32, #flat> -> !other
  return
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
module attributes {block.target = "gfx942"} {
  func.func @other_lanes() {
    // expected-error @+1 {{needs a layout for 4 warps of 64 lanes}}
    %i = tile.iota : tensor<128xi32, #flat>
    return
  }
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
func.func @of_its_role() {
  block.roles warps [1] registers [0] {
    // expected-error @+1 {{needs a layout for 1 warps of 32 lanes}}
    %i = tile.iota : tensor<128xi32, #flat>
  }
  return
}

// -----

module attributes {block.target = "sm_80"} {
  func.func @await() {
    // expected-error @+1 {{needs asynchronous products, which sm_80 lacks}}
    block.await pending 0
    return
  }
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
#other = #block.registers<lanes [2, 4, 8, 16, 32], warps [64, 1]>
!flat = tensor<128xf32, #flat>
func.func @reshape(%x: !flat) {
  // expected-error @+1 {{has layouts that need a conversion}}
  %y = tile.reshape %x : !flat -> tensor<2x64xf32, #other>
  return
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
#other = #block.registers<lanes [2, 4, 8, 16, 32], warps [64, 1]>
!flat = tensor<128xf32, #flat>
!other = tensor<128xf32, #other>
func.func @elementwise(%x: !flat) {
  // expected-error @+1 {{has layouts that need a conversion}}
  %y = tile.call "erff"(%x) pure : (!flat) -> !other
  return
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
!flat = tensor<128xf32, #flat>
func.func @reduce(%x: tensor<128x2xf32, #flat>) {
  // expected-error @+1 {{has layouts that need a conversion}}
  %y = tile.reduce %x axis 1 : tensor<128x2xf32, #flat> -> !flat {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
!swizzled = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128]>>
!rows = tensor<64x16xf32, #rows>
func.func @operand(%a: tensor<64x16xf16, #flat>, %b: !swizzled, %c: !rows) {
  // expected-error @+1 {{has an operand in a layout that "wgmma.f32.f16" cannot take}}
  %d = block.multiply "wgmma.f32.f16" in #rows %a, %b, %c : tensor<64x16xf16, #flat>, !swizzled -> !rows
  return
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
!swizzled = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128]>>
!scores = tensor<64x16xf16, #rows>
func.func @result(%a: !scores, %b: !swizzled, %c: tensor<64x16xf32, #flat>) {
  // expected-error @+1 {{must give its result in its layout}}
  %d = block.multiply "wgmma.f32.f16" in #rows %a, %b, %c : !scores, !swizzled -> tensor<64x16xf32, #flat>
  return
}
