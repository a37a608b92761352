// What a kernel must keep to when it is lowered.
// RUN: tegula-opt %s --split-input-file --verify-diagnostics --print-llvm

// expected-error @+1 {{has no results}}
func.func @result(%x: i32) -> i32 {
  return %x : i32
}

// -----

#rows = #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
!swizzled = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 72, 128]>>
!scores = tensor<64x16xf16, #rows>
!rows = tensor<64x16xf32, #rows>
func.func @unscheduled(%a: !scores, %b: !swizzled, %c: !rows) {
  // expected-error @+1 {{run --schedule first}}
  %d = block.multiply "wgmma.f32.f16" in #rows %a, %b, %c : !scores, !swizzled -> !rows
  return
}

// -----

module attributes {block.target = "sm_100a"} {
  func.func @no_columns() {
    // expected-error @+1 {{run --place-accumulators first}}
    block.await pending 0
    return
  }
}

// -----

func.func @programs() {
  // expected-error @+1 {{run --lower-programs first}}
  block.for_each_program {
  ^bb0(%program: i32):
  }
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
func.func @channel() {
  // expected-error @+1 {{run --lower-channels first}}
  %ring = block.channel mbarriers : !ring
  return
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
!plain = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 64, 128]>>
func.func @unplaced(%x: tensor<16x16xf16, #flat>) {
  // expected-error @+1 {{has no place in shared memory; run --place-buffers first}}
  %y = block.share %x : tensor<16x16xf16, #flat> -> !plain
  return
}

// -----

#flat = #block.registers<lanes [1, 2, 4, 8, 16], warps [32, 64]>
!plain = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 64, 128]>>
module attributes {block.shared_bytes = 1024} {
  func.func @share(%x: tensor<16x16xf16, #flat>) {
    // expected-error @+1 {{reaches past the kernel's shared memory}}
    %y = block.share %x {block.offset = 1024} : tensor<16x16xf16, #flat> -> !plain
    return
  }
}

// -----

!plain = !block.buffer<tensor<16x16xf16>, #block.memory<[1, 2, 4, 8, 16, 32, 64, 128]>>
module attributes {block.shared_bytes = 1024} {
  func.func @buffer(%i: i32) {
    // expected-error @+1 {{reaches past the kernel's shared memory}}
    %b = block.buffer_at 1024 + %i * 0 : !plain
    return
  }
}

// -----

module attributes {block.shared_bytes = 1024} {
  func.func @mbarrier(%i: i32) {
    // expected-error @+1 {{reaches past the kernel's shared memory}}
    %b = block.mbarrier_at 1024[%i]
    return
  }
}

// -----

module attributes {block.shared_bytes = 1024} {
  func.func @word() {
    // expected-error @+1 {{reaches past the kernel's shared memory}}
    %i = block.fetch 1022
    return
  }
}
