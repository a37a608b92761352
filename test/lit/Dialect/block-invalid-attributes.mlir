// Breaks each rule of the block dialect's attributes and types.
// RUN: tegula-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{base 2 must be zero or a power of two of its own}}
#twice = #block.registers<lanes [1, 2], warps [2]>

// -----

// expected-error @+1 {{base 3 must be zero or a power of two of its own}}
#mixed = #block.registers<lanes [3], warps []>

// -----

// expected-error @+1 {{offsets must cover a buffer exactly once}}
#overlapping = #block.memory<[1, 2, 3]>

// -----

// expected-error @+1 {{a buffer needs an offset per bit of its index}}
!short = !block.buffer<tensor<8xf16>, #block.memory<[1, 2]>>

// -----

// expected-error @+1 {{a channel needs 1 to 64 slots, of buffers}}
!empty = !block.channel<0 of !block.buffer<tensor<2xf16>, #block.memory<[1]>>>

// -----

// expected-error @+1 {{a channel needs 1 to 64 slots, of buffers}}
!scalars = !block.channel<2 of f32>

// -----

// expected-error @+1 {{a plan needs powers of two of warps and of blocks}}
#plan = #block.plan<warps = 3, registers = 64, resident = 1>

// -----

// expected-error @+1 {{a warp for each block}}
#plan = #block.plan<warps = 2, registers = 64, resident = 1, cluster = 4, spread = true>

// -----

// expected-error @+1 {{only a producer hands registers over}}
#plan = #block.plan<warps = 4, registers = 64, resident = 1, producer_registers = 24>

// -----

// expected-error @+1 {{a ganged program has one warp}}
#plan = #block.plan<warps = 4, registers = 64, resident = 1, order = ganged>

// -----

// expected-error @+1 {{a transfer needs a slot, and with copy groups two}}
#transfer = #block.transfer<means = async_copy, kind = copy_groups, channel = 0, slots = 1>

// -----

// expected-error @+1 {{copy groups take no TMA}}
#transfer = #block.transfer<means = tma, kind = copy_groups, channel = 0, slots = 2>

// -----

// expected-error @+1 {{unknown attribute `block.warp`; did you mean `block.warps`?}}
module attributes {block.warp = 8} {}

// -----

func.func @misplaced() {
  // expected-error @+1 {{`block.warps` belongs on a module}}
  tile.barrier {block.warps = 8}
  return
}

// -----

// expected-error @+1 {{`block.warps` takes a number that is not negative, not -8}}
module attributes {block.warps = -8} {}

// -----

// expected-error @+1 {{`block.disabled` takes a list of names}}
module attributes {block.disabled = [1]} {}

// -----

// expected-error @+1 {{`block.insisted` takes a dictionary of numbers}}
module attributes {block.insisted = {stages = "3"}} {}

// -----

// expected-error @+1 {{`block.guards` takes a list of expressions}}
module attributes {block.guards = ["arg0 %"]} {}
