// The sample is the arguments, the grid, and the ends of each argument's storage.
// RUN: sed 's/SAMPLE/0, 64, 9, 8, 1, 1, 0, 4294967296, 0, 0, 0, 0/' %s | tegula-opt --widen-offsets | FileCheck %s --check-prefix=NEAR
// RUN: sed 's/SAMPLE/0, 1073741824, 9, 8, 1, 1, 0, 4096, 0, 0, 0, 0/' %s | tegula-opt --widen-offsets | FileCheck %s --check-prefix=SMALL
// RUN: sed 's/SAMPLE/0, 1073741824, 9, 8, 1, 1, 0, 4294967296, 0, 0, 0, 0/' %s | tegula-opt --widen-offsets | FileCheck %s --check-prefix=FAR

// NEAR:     block.guards = {{.*}}(grid0 - 1) * arg1 <= 2147483647
// NEAR-NOT: arith.extsi

// SMALL:     block.guards = ["end0 - begin0 <= 1879048192"]
// SMALL-NOT: arith.extsi

// FAR:      block.guards = ["end0 - begin0 <= 1879048192 == 0"]
// FAR:      %[[AT:.*]] = arith.muli {{.*}} : i64
// FAR:      arith.cmpi slt, %[[AT]], {{.*}} : i64
// FAR-NEXT: tile.offset %{{.*}}, %[[AT]]
module attributes {block.sample = array<i64: SAMPLE>} {
  func.func @strided(%base: !tile.ptr<i8>, %stride: i32, %n: i32) {
    %one = arith.constant 1 : i8
    %program = tile.program_id 0
    %at = arith.muli %program, %stride : i32
    %live = arith.cmpi slt, %at, %n : i32
    %p = tile.offset %base, %at : !tile.ptr<i8>, i32
    tile.store %p, %one if %live : !tile.ptr<i8>
    return
  }
}
