// RUN: tegula-opt %s --place-buffers | FileCheck %s --check-prefix=PLACE-BUFFERS
// RUN: tegula-opt %s --place-buffers --insert-barriers | FileCheck %s --check-prefix=INSERT-BARRIERS

!tile = tensor<512xf32, #block.registers<lanes [4, 8, 16, 32, 64], warps [128, 256]>>
!buffer = !block.buffer<tensor<512xf32>, #block.memory<[1, 2, 4, 8, 16, 32, 64, 128, 256]>>

// PLACE-BUFFERS-LABEL: func @memory_is_reused_after_its_last_read
// PLACE-BUFFERS:         block.share {{.*}}offset = 0
// PLACE-BUFFERS:         block.share {{.*}}offset = 2048
// PLACE-BUFFERS:         block.share {{.*}}offset = 0

// INSERT-BARRIERS-LABEL: func @memory_is_reused_after_its_last_read
// INSERT-BARRIERS-NEXT:    block.share
// INSERT-BARRIERS-NEXT:    block.share
// INSERT-BARRIERS-NEXT:    tile.barrier
// INSERT-BARRIERS-NEXT:    block.read
// INSERT-BARRIERS-NEXT:    block.read
// INSERT-BARRIERS-NEXT:    tile.barrier
// INSERT-BARRIERS-NEXT:    block.share
func.func @memory_is_reused_after_its_last_read(%x: !tile) {
  %a = block.share %x : !tile -> !buffer
  %b = block.share %x : !tile -> !buffer
  %y = block.read %a : !buffer -> !tile
  %z = block.read %b : !buffer -> !tile
  %c = block.share %x : !tile -> !buffer
  return
}

// INSERT-BARRIERS-LABEL: func @a_program_reads_its_own_write_through_any_argument
// INSERT-BARRIERS-NEXT:    tile.store
// INSERT-BARRIERS-NEXT:    tile.barrier
// INSERT-BARRIERS-NEXT:    tile.load %arg1
// INSERT-BARRIERS-NEXT:    tile.load %arg0
func.func @a_program_reads_its_own_write_through_any_argument(%p: !tile.ptr<f32>, %other: !tile.ptr<f32>, %x: f32) {
  tile.store %p, %x : !tile.ptr<f32>
  %y = tile.load %other : !tile.ptr<f32>
  %z = tile.load %p : !tile.ptr<f32>
  return
}
