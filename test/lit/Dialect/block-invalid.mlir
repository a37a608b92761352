// Breaks each rule of the block dialect's ops.
// RUN: tegula-opt %s --split-input-file --verify-diagnostics

!tile = tensor<2x2xf32>
func.func @convert(%x: !tile) {
  // expected-error @+1 {{must keep the shape and the element type}}
  %y = block.convert %x : !tile -> tensor<4xf32>
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
func.func @share(%x: !tile) {
  // expected-error @+1 {{must keep the shape and the element type}}
  %y = block.share %x : !tile -> !buffer
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
func.func @read(%x: !buffer) {
  // expected-error @+1 {{must keep the shape and the element type}}
  %y = block.read %x : !buffer -> !tile
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!longer = !block.buffer<tensor<2x4xf16>, #block.memory<[1, 2, 4]>>
func.func @view(%x: !buffer) {
  // expected-error @+1 {{must keep the size of its buffer}}
  %y = block.view %x : !buffer -> !longer
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
func.func @gather(%x: !buffer, %i: tensor<2x2xi32>) {
  // expected-error @+1 {{has no such axis}}
  %y = block.gather %x[%i] axis 2 : !buffer, tensor<2x2xi32> -> tensor<2x2xf16>
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
func.func @gather(%x: !buffer, %i: tensor<2x2xi32>) {
  // expected-error @+1 {{must keep the element type and the other axes}}
  %y = block.gather %x[%i] axis 1 : !buffer, tensor<2x2xi32> -> !tile
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
#lanes = #block.registers<lanes [1, 2], warps []>
func.func @multiply(%a: !buffer, %c: !tile, %b: tensor<2x2xf16>) {
  // expected-error @+1 {{takes a buffer on the left only with one on the right}}
  %d = block.multiply "fma" in #lanes %a, %b, %c : !buffer, tensor<2x2xf16> -> !tile
  return
}

// -----

!longer = !block.buffer<tensor<2x4xf16>, #block.memory<[1, 2, 4]>>
!tile = tensor<2x2xf32>
#lanes = #block.registers<lanes [1, 2], warps []>
func.func @multiply(%a: !longer, %c: !tile) {
  // expected-error @+1 {{needs the shapes M x K, K x N and M x N}}
  %d = block.multiply "fma" in #lanes %a, %a, %c : !longer, !longer -> !tile
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
#lanes = #block.registers<lanes [1, 2], warps []>
func.func @one_scale(%a: !buffer, %c: !tile) {
  // expected-error @+1 {{needs scales for both operands or for neither}}
  %d = block.multiply "fma" in #lanes %a, %a, %c scales(%a : !buffer) : !buffer, !buffer -> !tile
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @stays_pending(%a: !buffer, %c: !tile) {
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !buffer, !buffer, !tile -> !pending
  // expected-error @+1 {{is never awaited}}
  %d = block.await pending 0 %p : !pending -> !pending
  return
}

// -----

func.func @columns() {
  // expected-error @+1 {{needs a power of two of columns, from 32 to 512}}
  block.allocate_columns 48 awaits 1
  block.free_columns
  return
}

// -----

func.func @columns() {
  // expected-error @+1 {{takes columns that are never freed}}
  block.allocate_columns 64 awaits 1
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @other_addend(%a: !buffer, %c: tensor<2x2xf16>) {
  // expected-error @+1 {{must add to a tile like its result}}
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !buffer, !buffer, tensor<2x2xf16> -> !pending
  %d = block.await pending 0 %p : !pending -> !tile
  return
}

// -----

!longer = !block.buffer<tensor<2x4xf16>, #block.memory<[1, 2, 4]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @other_shapes(%a: !longer, %c: !tile) {
  // expected-error @+1 {{needs the shapes M x K, K x N and M x N}}
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !longer, !longer, !tile -> !pending
  %d = block.await pending 0 %p : !pending -> !tile
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @never_awaited(%a: !buffer, %c: !tile) {
  // expected-error @+1 {{is never awaited}}
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !buffer, !buffer, !tile -> !pending
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @never_awaited_after_a_loop(%a: !buffer, %c: !tile, %n: i32) {
  // expected-error @+1 {{is never awaited}}
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !buffer, !buffer, !tile -> !pending
  %last = scf.for %i = %n to %n step %n iter_args(%q = %p) -> !pending : i32 {
    scf.yield %q : !pending
  }
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @awaited_twice(%a: !buffer, %c: !tile) {
  // expected-error @+1 {{gives a token that must have one use, in its own block}}
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !buffer, !buffer, !tile -> !pending
  %d = block.await pending 0 %p : !pending -> !tile
  %e = block.await pending 0 %p : !pending -> !tile
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @awaited_on_one_path(%a: !buffer, %c: !tile, %if: i1) {
  // expected-error @+1 {{gives a token that must have one use, in its own block}}
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !buffer, !buffer, !tile -> !pending
  scf.if %if {
    %d = block.await pending 0 %p : !pending -> !tile
  }
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @used_early(%a: !buffer, %c: !tile) -> !pending {
  // expected-error @+1 {{is used before it is awaited}}
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !buffer, !buffer, !tile -> !pending
  return %p : !pending
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @registers_in_flight(%a: !buffer, %c: !tile, %l: tensor<2x2xf16>, %n: i32) {
  // expected-error @+1 {{reads registers, so it must be awaited in its block}}
  %first = block.start_multiply "wgmma.f32.f16" %l, %a, %c : tensor<2x2xf16>, !buffer, !tile -> !pending
  %p = scf.for %i = %n to %n step %n iter_args(%q = %first) -> !pending : i32 {
    scf.yield %q : !pending
  }
  %d = block.await pending 0 %p : !pending -> !tile
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @other_result(%a: !buffer, %c: !tile) {
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !buffer, !buffer, !tile -> !pending
  // expected-error @+1 {{must give the tile of its product}}
  %d = block.await pending 0 %p : !pending -> tensor<4xf32>
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @awaits_too_little(%a: !buffer, %c: !tile) {
  %p = block.start_multiply "wgmma.f32.f16" %a, %a, %c : !buffer, !buffer, !tile -> !pending
  // expected-error @+1 {{leaves its own product pending}}
  %d = block.await pending 1 %p : !pending -> !tile
  return
}

// -----

!tile = tensor<2x2xf32>
!pending = !block.pending<!tile>
func.func @ready() {
  // expected-error @+1 {{needs a tile for a product, and none for a slot}}
  %p = block.ready -> !pending
  %d = block.await pending 0 %p : !pending -> !tile
  return
}

// -----

func.func @ready() {
  // expected-error @+1 {{gives a slot that is never released}}
  %slot = block.ready -> !block.slot
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
func.func @never_released() {
  %ring = block.channel mbarriers : !ring
  // expected-error @+1 {{gives a slot that is never released}}
  %slot, %buffer = block.wait %ring : !ring
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
func.func @released_elsewhere() {
  %ring = block.channel mbarriers : !ring
  %other = block.channel mbarriers : !ring
  // expected-error @+1 {{gives a slot that only a release of its channel may take}}
  %slot, %buffer = block.wait %ring : !ring
  block.release %slot of %other : !ring
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
func.func @used_after_release() {
  %ring = block.channel mbarriers : !ring
  // expected-error @+1 {{gives a buffer that is used after its release}}
  %slot, %buffer = block.wait %ring : !ring
  block.release %slot of %ring : !ring
  %x = block.read %buffer : !buffer -> tensor<2x2xf16>
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
func.func @channel_escapes(%if: i1) {
  // expected-error @+1 {{may only be filled, waited for and released}}
  %ring = block.channel mbarriers : !ring
  %same = arith.select %if, %ring, %ring : !ring
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
!pointers = tensor<2x2x!tile.ptr<f16>>
#access = #block.access<axis 1, width 2, strides [2, 1]>
#array = #block.window<argument 0, address "arg0", extents ["2", "2"], strides ["16"], axes [1, 0]>
func.func @mixed_fills(%i: i32, %p: !pointers) {
  // expected-error @+1 {{needs the same kinds of copy in all its fills}}
  %ring = block.channel mbarriers : !ring
  block.fill %ring : !ring {
  ^bb0(%to: !buffer):
    block.tma_load #array[%i, %i] to %to : !buffer
  }
  block.fill %ring : !ring {
  ^bb0(%to: !buffer):
    block.async_copy %p to %to {access = #access} : !pointers, !buffer
  }
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
#array = #block.window<argument 0, address "arg0", extents ["2", "2"], strides ["16"], axes [1, 0]>
func.func @copy_groups(%i: i32) {
  // expected-error @+1 {{takes no TMA}}
  %ring = block.channel copy_groups : !ring
  block.fill %ring : !ring {
  ^bb0(%to: !buffer):
    block.tma_load #array[%i, %i] to %to : !buffer
  }
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
func.func @copy_groups() {
  // expected-error @+1 {{with copy groups needs two slots}}
  %ring = block.channel copy_groups : !block.channel<1 of !buffer>
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
func.func @wait(%ring: !ring) {
  // expected-error @+1 {{must take its channel straight from `block.channel`}}
  %slot, %buffer = block.wait %ring : !ring
  block.release %slot of %ring : !ring
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
func.func @release(%ring: !ring, %slot: !block.slot) {
  // expected-error @+1 {{must take its channel straight from `block.channel`}}
  block.release %slot of %ring : !ring
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
#array = #block.window<argument 0, address "arg0", extents ["2", "2"], strides ["16"], axes [1, 0]>
func.func @fill(%ring: !ring, %i: i32) {
  // expected-error @+1 {{must take its channel straight from `block.channel`}}
  block.fill %ring : !ring {
  ^bb0(%to: !buffer):
    block.tma_load #array[%i, %i] to %to : !buffer
  }
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!longer = !block.buffer<tensor<2x4xf16>, #block.memory<[1, 2, 4]>>
!ring = !block.channel<2 of !buffer>
#array = #block.window<argument 0, address "arg0", extents ["2", "2"], strides ["16"], axes [1, 0]>
func.func @fill(%i: i32) {
  %ring = block.channel mbarriers : !ring
  // expected-error @+1 {{must take the buffers of a slot}}
  block.fill %ring : !ring {
  ^bb0(%to: !longer):
    block.tma_load #array[%i, %i] to %to : !longer
  }
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
!ring = !block.channel<2 of !buffer>
func.func @fill() {
  %ring = block.channel mbarriers : !ring
  // expected-error @+1 {{must start a copy}}
  block.fill %ring : !ring {
  ^bb0(%to: !buffer):
  }
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
func.func @buffer_at(%i: i32) {
  // expected-error @+1 {{must be aligned to 1024 bytes}}
  %b = block.buffer_at 0 + %i * 512 : !buffer
  return
}

// -----

func.func @mbarrier_at(%i: i32) {
  // expected-error @+1 {{must be aligned to 8 bytes}}
  %b = block.mbarrier_at 4[%i]
  return
}

// -----

!longer = !block.buffer<tensor<2x4xf16>, #block.memory<[1, 2, 4]>>
!pointers = tensor<2x2x!tile.ptr<f16>>
#access = #block.access<axis 1, width 2, strides [2, 1]>
func.func @async_copy(%p: !pointers, %to: !longer) {
  // expected-error @+1 {{must keep the shape and the element type}}
  block.async_copy %p to %to {access = #access} : !pointers, !longer
  return
}

// -----

!buffer = !block.buffer<tensor<2x2xf16>, #block.memory<[1, 2]>>
#array = #block.window<argument 0, address "arg0", extents ["2", "2"], strides ["16"], axes [1, 0]>
func.func @tma_load(%i: i32, %to: !buffer) {
  // expected-error @+1 {{must either be part of a fill or signal a barrier}}
  block.tma_load #array[%i, %i] to %to : !buffer
  return
}

// -----

!tile = tensor<2x2xf32>
#array = #block.window<argument 0, address "arg0", extents ["2", "2"], strides ["16"], axes [1, 0]>
func.func @window(%i: i32, %x: !tile) {
  // expected-error @+1 {{needs a coordinate per dimension of the window}}
  block.tma_store #array[%i], %x through 1024 : !tile
  return
}

// -----

!tile = tensor<2x2xf32>
func.func @window(%i: i32, %x: !tile) {
  // expected-error @+1 {{needs axes of the tile for its first dimensions}}
  block.tma_store #block.window<argument 0, address "arg0", extents ["2"], strides [], axes [2]>
      [%i], %x through 1024 : !tile
  return
}

// -----

!tile = tensor<2x2xf32>
func.func @window(%i: i32, %x: !tile) {
  // expected-error @+1 {{has a malformed expression, "2 +"}}
  block.tma_store #block.window<argument 0, address "arg0", extents ["2 +"], strides [], axes [1]>
      [%i], %x through 1024 : !tile
  return
}

// -----

!tile = tensor<2x2xf32>
func.func @window(%i: i32, %x: !tile) {
  // expected-error @+1 {{has a malformed expression, "x"}}
  block.tma_store #block.window<argument 0, address "x", extents ["2"], strides [], axes [1]>
      [%i], %x through 1024 : !tile
  return
}

// -----

func.func @roles() {
  // expected-error @+1 {{needs a count of warps and of registers per role}}
  block.roles warps [4] registers [0, 0] {
  ^bb0:
  }, {
  ^bb0:
  }
  return
}

// -----

func.func @roles() {
  // expected-error @+1 {{needs powers of two of warps}}
  block.roles warps [3] registers [0] {
  ^bb0:
  }
  return
}

// -----

func.func @roles() {
  // expected-error @+1 {{for all roles or none}}
  block.roles warps [4, 4] registers [232, 0] {
  ^bb0:
  }, {
  ^bb0:
  }
  return
}

// -----

func.func @roles() {
  // expected-error @+1 {{a multiple of eight registers from 24 to 256}}
  block.roles warps [4] registers [16] {
  ^bb0:
  }
  return
}

// -----

func.func @roles() {
  // expected-error @+1 {{must end the kernel}}
  block.roles warps [4] registers [0] {
  ^bb0:
  }
  tile.barrier
  return
}

// -----

func.func @for_each_program() {
  // expected-error @+1 {{must take the program's number, an i32}}
  block.for_each_program {
  ^bb0(%program: i64):
  }
  return
}

// -----

func.func @launch_value() {
  // expected-error @+1 {{has a malformed expression}}
  %n = block.launch_value "grid0 *"
  return
}
