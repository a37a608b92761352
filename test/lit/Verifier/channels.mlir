// What a kernel must keep to once it has channels, products and roles.
// RUN: tegula-opt %s --split-input-file --verify-diagnostics --stage-stores

func.func @window(%p: !tile.ptr<f32>, %i: i32, %n: i64) {
  // expected-error @+1 {{run --expand-windows first}}
  %q, %inside = tile.window %p[%i] strides [%n] within [] along [] : tensor<4x!tile.ptr<f32>>
  return
}

// -----

func.func @decode(%x: tensor<4x4xi8>) {
  // expected-error @+1 {{run --expand-scaled-dots first}}
  %y = tile.decode %x : tensor<4x4xi8> -> tensor<4x8xf16>
  return
}

// -----

func.func @columns() {
  // expected-error @+1 {{needs tensor memory, which sm_90a lacks}}
  block.free_columns
  return
}

// -----

module attributes {block.target = "sm_100a"} {
  func.func @commit() {
    block.allocate_columns 32 awaits 1
    // expected-error @+1 {{names an await that no `allocate_columns` before it has}}
    block.commit_products for 1
    block.free_columns
    return
  }
}

// -----

func.func @scheduled() {
  // expected-error @+1 {{this pass comes before --schedule}}
  block.await pending 0
  return
}

// -----

module attributes {block.target = "gfx90a"} {
  func.func @copies() {
    // expected-error @+1 {{needs asynchronous copies, which gfx90a lacks}}
    block.commit_copies
    return
  }
}

// -----

func.func @priorities() {
  // expected-error @+1 {{needs priorities, which sm_90a lacks}}
  block.prioritize 1
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
module attributes {block.target = "gfx90a"} {
  func.func @channel() {
    // expected-error @+1 {{needs asynchronous copies, which gfx90a lacks}}
    %ring = block.channel copy_groups : !ring
    return
  }
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
module attributes {block.target = "gfx942"} {
  func.func @channel() {
    // expected-error @+1 {{needs mbarriers, which gfx942 lacks}}
    %ring = block.channel mbarriers : !ring
    return
  }
}

// -----

module attributes {block.target = "gfx942"} {
  func.func @elect() {
    // expected-error @+1 {{needs mbarriers, which gfx942 lacks}}
    %one = block.elect
    return
  }
}

// -----

module attributes {block.target = "sm_80"} {
  func.func @tma() {
    // expected-error @+1 {{needs TMA, which sm_80 lacks}}
    block.await_stores
    return
  }
}

// -----

module attributes {block.target = "sm_80"} {
  func.func @roles() {
    // expected-error @+1 {{needs warp specialisation, which sm_80 lacks}}
    block.roles warps [4] registers [0] {
    ^bb0:
    }
    return
  }
}

// -----

module attributes {block.target = "sm_80"} {
  func.func @cluster() {
    // expected-error @+1 {{needs clusters, which sm_80 lacks}}
    block.sync cluster
    return
  }
}

// -----

// expected-error @+1 {{has at most 32 warps, not 36}}
func.func @roles() {
  block.roles warps [32, 4] registers [0, 0] {
  ^bb0:
  }, {
  ^bb0:
  }
  return
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
!lhs = tensor<64x16xf16>
!rhs = tensor<16x16xf16>
!result = tensor<64x16xf32>
func.func @misspelt(%a: !lhs, %b: !rhs, %c: !result) {
  // expected-error @+1 {{names an instruction that sm_90a lacks, "wgmma.f32.fp16"}}
  %d = block.multiply "wgmma.f32.fp16" in #rows %a, %b, %c : !lhs, !rhs -> !result
  return
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
!lhs = tensor<64x16xf16>
!rhs = tensor<16x16xf16>
!result = tensor<64x16xf32>
module attributes {block.target = "sm_80"} {
  func.func @of_another_chip(%a: !lhs, %b: !rhs, %c: !result) {
    // expected-error @+1 {{names an instruction that sm_80 lacks}}
    %d = block.multiply "wgmma.f32.f16" in #rows %a, %b, %c : !lhs, !rhs -> !result
    return
  }
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
!lhs = tensor<64x16xf16>
!rhs = tensor<16x16xf16>
!result = tensor<64x16xf32>
module attributes {block.warps = 8} {
  func.func @other_warps(%a: !lhs, %b: !rhs, %c: !result) {
    // expected-error @+1 {{needs a layout for 8 warps of 32 lanes}}
    %d = block.multiply "mma.f32.f16" in #rows %a, %b, %c : !lhs, !rhs -> !result
    return
  }
}

// -----

!lhs = tensor<64x16xf16>
!rhs = tensor<16x16xf16>
!result = tensor<64x16xf32>
func.func @reaches_past(%a: !lhs, %b: !rhs, %c: !result) {
  // expected-error @+1 {{has a layout that reaches past its tile}}
  %d = block.multiply "fma" in #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 1024]> %a, %b, %c : !lhs, !rhs -> !result
  return
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
!lhs = tensor<64x16xf16>
!rhs = tensor<16x16xf16>
!result = tensor<64x16xf32>
func.func @other_type(%a: !lhs, %b: !rhs, %c: !result) {
  // expected-error @+1 {{has types, shapes or a layout that "mma.f32.bf16" cannot take}}
  %d = block.multiply "mma.f32.bf16" in #rows %a, %b, %c : !lhs, !rhs -> !result
  return
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
!lhs = tensor<64x16xf16>
!rhs = tensor<16x16xf16>
!result = tensor<64x16xf32>
func.func @other_layout(%a: !lhs, %b: !rhs, %c: !result) {
  // expected-error @+1 {{has types, shapes or a layout that "mma.f32.f16" cannot take}}
  %d = block.multiply "mma.f32.f16" in #flat %a, %b, %c : !lhs, !rhs -> !result
  return
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
!lhs = tensor<64x16xf16>
!result = tensor<64x16xf32>
!swizzled = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128]>>
func.func @buffer_for_a_warp(%a: !lhs, %b: !swizzled, %c: !result) {
  // expected-error @+1 {{reads buffers if and only if it is asynchronous}}
  %d = block.multiply "mma.f32.f16" in #rows %a, %b, %c : !lhs, !swizzled -> !result
  return
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
!lhs = tensor<64x16xf16>
!rhs = tensor<16x16xf16>
!result = tensor<64x16xf32>
func.func @registers_for_a_group(%a: !lhs, %b: !rhs, %c: !result) {
  // expected-error @+1 {{reads buffers if and only if it is asynchronous}}
  %d = block.multiply "wgmma.f32.f16" in #rows %a, %b, %c : !lhs, !rhs -> !result
  return
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
!lhs = tensor<64x16xf16>
!result = tensor<64x16xf32>
!plain = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 64, 128]>>
func.func @unswizzled(%a: !lhs, %b: !plain, %c: !result) {
  // expected-error @+1 {{has a buffer that "wgmma.f32.f16" cannot read}}
  %d = block.multiply "wgmma.f32.f16" in #rows %a, %b, %c : !lhs, !plain -> !result
  return
}

// -----

!plain = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 64, 128]>>
#rows_of_16 = #block.window<argument 0, address "arg0", extents ["16", "16"], strides ["32"], axes [1, 0]>
func.func @unswizzled(%i: i32, %to: !plain) {
  %full = block.mbarrier_at 0[%i]
  // expected-error @+1 {{has a window or a buffer that TMA cannot serve}}
  block.tma_load #rows_of_16[%i, %i] to %to signals %full : !plain
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
#array = #block.window<argument 0, address "arg0", extents ["2", "2"], strides ["16"], axes [1, 0]>
func.func @short_rows(%i: i32, %to: !buffer) {
  %full = block.mbarrier_at 0[%i]
  // expected-error @+1 {{has a window or a buffer that TMA cannot serve}}
  block.tma_load #array[%i, %i] to %to signals %full : !buffer
  return
}

// -----

!rhs = tensor<16x16xf16>
#rows_of_16 = #block.window<argument 0, address "arg0", extents ["16", "16"], strides ["32"], axes [1, 0]>
func.func @little_room(%i: i32, %x: !rhs) {
  // expected-error @+1 {{has a window or a buffer that TMA cannot serve}}
  block.tma_store #rows_of_16[%i, %i], %x through 64 : !rhs
  return
}
