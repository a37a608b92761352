// RUN: sed 's/CHIP/sm_120a/' %s | tegula-opt --expand-scaled-dots --simplify | FileCheck %s --check-prefix=WHOLE
// RUN: sed 's/CHIP/sm_90a/' %s | tegula-opt --expand-scaled-dots --simplify | FileCheck %s --check-prefix=DECODED
// RUN: sed 's/CHIP/gfx950/' %s | tegula-opt --expand-scaled-dots --simplify | FileCheck %s --check-prefix=PAIRS

// WHOLE-LABEL: func @only_the_right_operand_has_scales
// WHOLE:       %[[ONES:.*]] = arith.constant dense<127> : tensor<16x2xi8>
// WHOLE:       tile.dot {{.*}} scales(%[[ONES]], %arg2 : {{.*}} : tensor<16x32xi8>, tensor<32x64xi8>

// The operand that takes more decoding goes to the left.
// DECODED-LABEL: func @only_the_right_operand_has_scales
// DECODED-NOT:   tile.decode
// DECODED:       tile.dot {{.*}} : tensor<64x64xbf16>, tensor<64x16xbf16>
module attributes {block.target = "CHIP"} {
  func.func @only_the_right_operand_has_scales(
      %a: tensor<16x32xi8>, %b: tensor<64x32xi8>, %scales: tensor<64x2xi8>,
      %addend: tensor<16x64xf32>) -> tensor<16x64xf32> {
    %left = tile.decode %a : tensor<16x32xi8> -> tensor<16x64xbf16>
    %rows = tile.decode %b, %scales : tensor<64x32xi8>, tensor<64x2xi8> -> tensor<64x64xbf16>
    %right = tile.transpose %rows [1, 0] : tensor<64x64xbf16> -> tensor<64x64xbf16>
    %sum = tile.dot %left, %right, %addend
        : tensor<16x64xbf16>, tensor<64x64xbf16> -> tensor<16x64xf32>
    return %sum : tensor<16x64xf32>
  }

  // PAIRS-LABEL:   func @scales_that_are_no_powers
  // PAIRS-COUNT-2: tile.call "decode_pair_f16"
  // PAIRS:         tile.dot {{.*}} : tensor<64x64xf16>, tensor<64x64xf16>
  func.func @scales_that_are_no_powers(
      %a: tensor<64x32xi8>, %b: tensor<64x32xi8>, %scales: tensor<64x4xf8E4M3FN>,
      %addend: tensor<64x64xf32>) -> tensor<64x64xf32> {
    %left = tile.decode %a, %scales : tensor<64x32xi8>, tensor<64x4xf8E4M3FN> -> tensor<64x64xbf16>
    %rows = tile.decode %b, %scales : tensor<64x32xi8>, tensor<64x4xf8E4M3FN> -> tensor<64x64xbf16>
    %right = tile.transpose %rows [1, 0] : tensor<64x64xbf16> -> tensor<64x64xbf16>
    %sum = tile.dot %left, %right, %addend
        : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
    return %sum : tensor<64x64xf32>
  }

  // PAIRS-LABEL: func @powers_go_into_the_instruction
  // PAIRS:       tile.call "decode_pair_bf16"
  // PAIRS-NOT:   arith.mulf
  func.func @powers_go_into_the_instruction(%b: tensor<64x32xi8>, %scales: tensor<64x2xi8>)
      -> tensor<64x64xbf16> {
    %rows = tile.decode %b, %scales : tensor<64x32xi8>, tensor<64x2xi8> -> tensor<64x64xbf16>
    return %rows : tensor<64x64xbf16>
  }
}
