// Breaks each rule of the tile dialect.
// RUN: tegula-opt %s --split-input-file --verify-diagnostics

func.func @broadcast(%x: tensor<4xf32>) {
  // expected-error @+1 {{must keep the rank}}
  %y = tile.broadcast %x : tensor<4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @broadcast(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot stretch an extent of 2 to 4}}
  %y = tile.broadcast %x : tensor<2x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @reshape(%x: tensor<8xf32>) {
  // expected-error @+1 {{must keep the number of elements}}
  %y = tile.reshape %x : tensor<8xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @transpose(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{must name each axis exactly once}}
  %y = tile.transpose %x [1, 1] : tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @transpose(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{must give the source's extents in the new order}}
  %y = tile.transpose %x [1, 0] : tensor<2x4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @join(%x: tensor<4xf32>) {
  // expected-error @+1 {{must pair its halves along a last axis of 2}}
  %y = tile.join %x, %x : tensor<4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @split(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{must pair its halves along a last axis of 2}}
  %y, %z = tile.split %x : tensor<2x4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @gather(%x: tensor<4xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{has no axis 1}}
  %y = tile.gather %x[%i] axis 1 : tensor<4xf32>, tensor<4xi32> -> tensor<4xf32>
  return
}

// -----

func.func @gather(%x: tensor<4x4xf32>, %i: tensor<2x4xi32>) {
  // expected-error @+1 {{must keep the extents of the other axes}}
  %y = tile.gather %x[%i] axis 1 : tensor<4x4xf32>, tensor<2x4xi32> -> tensor<2x4xf32>
  return
}

// -----

func.func @offset(%p: !tile.ptr<f32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{op}}
  %q = tile.offset %p, %i : !tile.ptr<f32>, tensor<4xi32>
  return
}

// -----

func.func @window(%p: !tile.ptr<f32>, %i: i32, %n: i64) {
  // expected-error @+1 {{needs an origin and a stride per axis}}
  %q, %inside = tile.window %p[%i] strides [%n, %n] within [] along [] : tensor<4x4x!tile.ptr<f32>>
  return
}

// -----

func.func @window(%p: !tile.ptr<f32>, %i: i32, %n: i64) {
  // expected-error @+1 {{an extent per checked axis}}
  %q, %inside = tile.window %p[%i] strides [%n] within [%n] along [1] : tensor<4x!tile.ptr<f32>>
  return
}

// -----

func.func @atomic(%p: !tile.ptr<i32>, %x: i32) {
  // expected-error @+1 {{expects a value if and only if it is a cas}}
  %y = tile.atomic cas %p, %x relaxed gpu : !tile.ptr<i32>
  return
}

// -----

func.func @atomic(%p: !tile.ptr<i32>) {
  // expected-error @+1 {{takes a value unless it is a load}}
  %y = tile.atomic add %p relaxed gpu : !tile.ptr<i32>
  return
}

// -----

func.func @atomic(%p: !tile.ptr<i32>) {
  // expected-error @+1 {{of this kind cannot have this ordering}}
  %y = tile.atomic load %p release gpu : !tile.ptr<i32>
  return
}

// -----

func.func @atomic(%p: !tile.ptr<i32>, %x: i32) {
  // expected-error @+1 {{of this kind cannot have this ordering}}
  %y = tile.atomic store %p, %x acquire gpu : !tile.ptr<i32>
  return
}

// -----

func.func @atomic(%p: !tile.ptr<f32>, %x: f32) {
  // expected-error @+1 {{of this kind needs integers}}
  %y = tile.atomic xor %p, %x relaxed gpu : !tile.ptr<f32>
  return
}

// -----

func.func @atomic(%p: !tile.ptr<i16>, %x: i16) {
  // expected-error @+1 {{of this kind needs elements of 32 or 64 bits}}
  %y = tile.atomic add %p, %x relaxed gpu : !tile.ptr<i16>
  return
}

// -----

func.func @hint(%x: tensor<4x4xi32>) {
  // expected-error @+1 {{needs one value per axis}}
  %y = tile.hint contiguous %x [4] : tensor<4x4xi32>
  return
}

// -----

func.func @hint(%x: tensor<4xi32>) {
  // expected-error @+1 {{and a positive one}}
  %y = tile.hint contiguous %x [4] within [0] : tensor<4xi32>
  return
}

// -----

func.func @dot(%x: tensor<16x32xf16>, %c: tensor<16x32xf32>) {
  // expected-error @+1 {{needs the shapes M x K, K x N and M x N}}
  %y = tile.dot %x, %x, %c : tensor<16x32xf16>, tensor<16x32xf16> -> tensor<16x32xf32>
  return
}

// -----

func.func @dot(%a: tensor<4x4xf16>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{needs operands of one element type}}
  %y = tile.dot %a, %c, %c : tensor<4x4xf16>, tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @dot(%a: tensor<4x4xi8>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{cannot accumulate 'i8' in 'f32'}}
  %y = tile.dot %a, %a, %c : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xf32>
  return
}

// -----

func.func @decode(%x: tensor<4x4xi32>) {
  // expected-error @+1 {{must take i8 or floats, and give f16 or bf16}}
  %y = tile.decode %x : tensor<4x4xi32> -> tensor<4x8xf16>
  return
}

// -----

func.func @decode(%x: tensor<4x4xi8>) {
  // expected-error @+1 {{must give an element for each number}}
  %y = tile.decode %x : tensor<4x4xi8> -> tensor<4x4xf16>
  return
}

// -----

func.func @decode(%x: tensor<4x4xi8>, %s: tensor<4x16xi8>) {
  // expected-error @+1 {{take at most as many scales}}
  %y = tile.decode %x, %s : tensor<4x4xi8>, tensor<4x16xi8> -> tensor<4x8xf16>
  return
}

// -----

func.func @scaled(%a: tensor<4x4xi8>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{needs scales of M x G and N x G, of one type}}
  %y = tile.dot %a, %a, %c scales(%a : tensor<4x4xi8>)
      : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xf32>
  return
}

// -----

func.func @scaled(%c: tensor<4x4xf32>) {
  // expected-error @+1 {{with scales needs 8-bit operands, and gives f32}}
  %y = tile.dot %c, %c, %c scales(%c, %c : tensor<4x4xf32>, tensor<4x4xf32>)
      : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @reduce(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs sources, and a result for each}}
  %y:2 = tile.reduce %x axis 0 : tensor<4xf32> -> f32, f32 {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @reduce(%x: tensor<4xf16>) {
  // expected-error @+1 {{needs a combiner from two elements of each source to one}}
  %y = tile.reduce %x axis 0 : tensor<4xf16> -> f16 {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @reduce(%x: tensor<4xf32>) {
  // expected-error @+1 {{has no axis 1}}
  %y = tile.reduce %x axis 1 : tensor<4xf32> -> f32 {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @reduce(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{must give its sources' types without the axis}}
  %y = tile.reduce %x axis 0 : tensor<2x4xf32> -> tensor<2xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @scan(%x: tensor<4xf32>) {
  // expected-error @+1 {{must give its sources' types}}
  %y = tile.scan %x axis 0 : tensor<4xf32> -> tensor<2xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

// expected-error @+1 {{a pointer needs elements of 8, 16, 32 or 64 bits}}
!bits = !tile.ptr<i1>

// -----

// expected-error @+1 {{`tile.version` is a number on a module}}
module attributes {tile.version = "two"} {}

// -----

func.func @stages() {
  // expected-error @+1 {{`tile.num_stages` is a number on an scf.for}}
  tile.barrier {tile.num_stages = 2}
  return
}

// -----

func.func @offsets() {
  // expected-error @+1 {{`tile.shared_offsets` is an array<i32> on a load}}
  tile.barrier {tile.shared_offsets = array<i32: 1>}
  return
}

// -----

func.func @unknown() {
  // expected-error @+1 {{`tile.stages` is no attribute of the tile dialect}}
  tile.barrier {tile.stages = 2}
  return
}
