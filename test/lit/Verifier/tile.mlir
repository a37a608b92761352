// What a kernel must keep to from the first pass on.
// RUN: tegula-opt %s --split-input-file --verify-diagnostics --find-polls

module attributes {block.target = "sm_1"} {
  // expected-error @+1 {{unknown target "sm_1"; choose from}}
  func.func @kernel() {
    return
  }
}

// -----

module attributes {block.warps = 3} {
  // expected-error @+1 {{num_warps must be a power of two up to 32, got 3}}
  func.func @kernel() {
    return
  }
}

// -----

module attributes {block.disabled = ["role"]} {
  // expected-error @+1 {{cannot disable "role"}}
  func.func @kernel() {
    return
  }
}

// -----

module attributes {block.insisted = {stage = 2}} {
  // expected-error @+1 {{cannot insist on "stage"}}
  func.func @kernel() {
    return
  }
}

// -----

module attributes {block.sample = array<i64: 1>} {
  // expected-error @+1 {{the sample launch does not fit the arguments}}
  func.func @kernel() {
    return
  }
}

// -----

// expected-error @+1 {{a kernel needs a body}}
func.func private @declared()

// -----

// expected-error @+1 {{a block of sm_90a has at most 32 warps, not 33}}
func.func @kernel() attributes {
    block.plan = #block.plan<warps = 32, registers = 56, resident = 1, producer_warps = 1>} {
  return
}

// -----

module attributes {block.target = "sm_80"} {
  // expected-error @+1 {{sm_80 cannot follow the plan}}
  func.func @kernel() attributes {block.plan = #block.plan<warps = 4, registers = 64, resident = 1, cluster = 2>} {
    return
  }
}

// -----

module attributes {block.target = "gfx942"} {
  // expected-error @+1 {{gfx942 cannot follow the plan}}
  func.func @kernel() attributes {
      block.plan = #block.plan<warps = 4, registers = 64, resident = 1, producer_warps = 1>} {
    return
  }
}

// -----

func.func @other_op() {
  // expected-error @+1 {{a kernel has only ops of tile, block, arith and math}}
  scf.execute_region {
    scf.yield
  }
  return
}

// -----

func.func @block_op() {
  // expected-error @+1 {{this pass comes before --stage-loads}}
  %i = block.thread_id
  return
}

// -----

func.func @odd_integer() {
  // expected-error @+1 {{has a type that no kernel may have}}
  %i = arith.constant 0 : i24
  return
}

// -----

func.func @vector() {
  // expected-error @+1 {{has a type that no kernel may have}}
  %i = arith.constant dense<0> : vector<4xi32>
  return
}

// -----

// expected-error @+1 {{has a type that no kernel may have}}
func.func @argument(%i: index) {
  return
}

// -----

func.func @odd_extent() {
  // expected-error @+1 {{needs tiles whose extents are powers of two}}
  %i = tile.iota : tensor<48xi32>
  return
}

// -----

func.func @huge(%x: i32) {
  // expected-error @+1 {{of at most 2^30 elements}}
  %i = tile.splat %x : tensor<65536x65536xi32>
  return
}

// -----

#lanes = #block.registers<lanes [1, 2], warps []>
func.func @layout() {
  // expected-error @+1 {{this tile already has a layout}}
  %i = tile.iota : tensor<4xi32, #lanes>
  return
}

// -----

func.func @access(%p: tensor<64x!tile.ptr<f32>>) {
  // expected-error @+1 {{needs an axis of its tile}}
  %x = tile.load %p {block.access = #block.access<axis 1, width 1, strides [1]>} : tensor<64x!tile.ptr<f32>>
  return
}

// -----

func.func @access(%p: tensor<64x!tile.ptr<f32>>) {
  // expected-error @+1 {{a stride for each}}
  %x = tile.load %p {block.access = #block.access<axis 0, width 1, strides []>} : tensor<64x!tile.ptr<f32>>
  return
}

// -----

func.func @access(%p: tensor<64x!tile.ptr<f32>>) {
  // expected-error @+1 {{vectors of at most 16 bytes}}
  %x = tile.load %p {block.access = #block.access<axis 0, width 8, strides [1]>} : tensor<64x!tile.ptr<f32>>
  return
}

// -----

// expected-error @+1 {{may have only one block in a region}}
func.func @two_blocks() {
  return
^unreached:
  return
}
