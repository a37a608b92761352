#ifndef TEGULA_DIALECT_BLOCK_BLOCKOPS_TD
#define TEGULA_DIALECT_BLOCK_BLOCKOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tegula/Dialect/Block/BlockTypes.td"
include "tegula/Dialect/Tile/TileTypes.td"

class Block_Op<string mnemonic, list<Trait> traits = []>
    : Op<Block_Dialect, mnemonic, traits>;

def Block_Ordered : MemoryEffects<[MemRead, MemWrite]>;
def Block_Operand : AnyTypeOf<[AnyStaticShapeTensor, Block_BufferType]>;

//===----------------------------------------------------------------------===//
// Moving tiles
//===----------------------------------------------------------------------===//

class Block_MoveOp<string mnemonic, Type from, Type to, list<Trait> traits>
    : Block_Op<mnemonic, traits> {
  let arguments = (ins from:$source);
  let results = (outs to:$result);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Block_ConvertOp
    : Block_MoveOp<"convert", AnyStaticShapeTensor, AnyStaticShapeTensor, [Pure]> {
  let summary = "The same tile in another layout";
}

def Block_ShareOp
    : Block_MoveOp<"share", AnyStaticShapeTensor, Block_BufferType, [Pure]> {
  let summary = "The same tile in a new buffer";
}

def Block_ReadOp : Block_MoveOp<"read", Block_BufferType, AnyStaticShapeTensor,
                                [MemoryEffects<[MemRead]>]> {
  let summary = "A buffer's tile, in registers";
}

def Block_ViewOp
    : Block_MoveOp<"view", Block_BufferType, Block_BufferType, [Pure]> {
  let summary = "The same memory as a tile of another shape or order";
}

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

def Block_MultiplyOp : Block_Op<"multiply",
    [MemoryEffects<[MemRead]>, AllTypesMatch<["addend", "result"]>]> {
  let summary = "A dot, by one of the chip's instructions";
  let description = [{
    `instruction` names a row of the chip's table, or is `fma`. The result has
    the layout `layout`.

    1. With a buffer as `rhs` the op is asynchronous: its result may only be
       awaited, yielded, or be the addend of another.

    ```mlir
    %d = block.multiply "wgmma.f32.f16" in #sums %a, %b, %c
        : !lhs, !rhs -> tensor<64x64xf32>
    ```
  }];
  let arguments = (ins StrAttr:$instruction, Block_Operand:$lhs,
      Block_Operand:$rhs, AnyStaticShapeTensor:$addend,
      Block_RegistersAttr:$layout);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $instruction `in` qualified($layout) $lhs `,` $rhs `,` $addend attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    bool isAsync() { return ::mlir::isa<BufferType>(getRhs().getType()); }
  }];
}

def Block_AwaitOp : Block_Op<"await", [Block_Ordered, AttrSizedOperandSegments,
    AllTypesMatch<["sum", "result"]>]> {
  let summary = "Waits for all but the newest `pending` asynchronous products";
  let description = [{
    The operands in `held` and `buffers` stay untouched until here.

    ```mlir
    %sum = block.await %d pending 0 buffers(%b : !rhs) : tensor<64x64xf32>
    ```
  }];
  let arguments = (ins AnyStaticShapeTensor:$sum, I32Attr:$pending,
      Optional<AnyStaticShapeTensor>:$held, Variadic<Block_BufferType>:$buffers);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $sum `pending` $pending (`held` `(` $held^ `:` type($held) `)`)?
    (`buffers` `(` $buffers^ `:` qualified(type($buffers)) `)`)? attr-dict
    `:` type($sum)
  }];
}

//===----------------------------------------------------------------------===//
// Channels
//===----------------------------------------------------------------------===//

def Block_ChannelOp : Block_Op<"channel", [MemoryEffects<[MemAlloc]>]> {
  let summary = "An empty channel";
  let description = [{
    Slots are filled, waited for and released in order. Between roles, barriers
    in shared memory guard each slot. Within one role, slot `n + slots - 1` is
    filled after the wait for slot `n` and before the next.

    ```mlir
    %ring = block.channel : !block.channel<3 of !lhs, !rhs>
    ```
  }];
  let arguments = (ins UnitAttr:$betweenRoles);
  let results = (outs Block_ChannelType:$result);
  let assemblyFormat =
      "(`between_roles` $betweenRoles^)? attr-dict `:` qualified(type($result))";
}

def Block_FillOp : Block_Op<"fill", [Block_Ordered, SingleBlock, NoTerminator]> {
  let summary = "Takes a free slot, starts copies into it, and hands it on";
  let description = [{
    1. The region's arguments are the slot's buffers.

    ```mlir
    block.fill %ring : !block.channel<3 of !lhs> {
    ^bb0(%slot: !lhs):
      block.copy %p to %slot {access = #rows} : tensor<64x64x!tile.ptr<f16>>, !lhs
    }
    ```
  }];
  let arguments = (ins Block_ChannelType:$channel);
  let regions = (region SizedRegion<1>:$copies);
  let assemblyFormat =
      "$channel attr-dict `:` qualified(type($channel)) $copies";
  let hasVerifier = 1;
}

def Block_CopyOp : Block_Op<"copy", [Block_Ordered,
    TypesMatchWith<"mask matches pointer", "pointer", "mask",
                   "::tegula::tile::getMaskTile($_self)",
                   "!getMask() || std::equal_to<>()">]> {
  let summary = "Starts copying through pointers; masked elements become zero";
  let arguments = (ins AnyStaticShapeTensor:$pointer,
      Optional<AnyStaticShapeTensor>:$mask, Block_BufferType:$buffer,
      Block_AccessAttr:$access);
  let assemblyFormat = [{
    $pointer (`if` $mask^)? `to` $buffer attr-dict
    `:` type($pointer) `,` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Block_CopyWindowOp : Block_Op<"copy_window",
    [Block_Ordered, AttrSizedOperandSegments]> {
  let summary = "Starts copying a tile of an array; outside it, zeros";
  let description = [{
    Where `isCommon` is true, the other block of a pair is copying the same
    tile, and each does half for both.

    1. `origin` has a coordinate per dimension of the window.
  }];
  let arguments = (ins Block_WindowAttr:$window, Variadic<I32>:$origin,
                       Block_BufferType:$buffer, Optional<I1>:$isCommon);
  let assemblyFormat = [{
    qualified($window) `[` $origin `]` `to` $buffer (`common` $isCommon^)?
    attr-dict `:` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Block_StoreWindowOp : Block_Op<"store_window", [Block_Ordered]> {
  let summary = "Starts writing a tile to an array; outside it, nothing";
  let description = [{
    Each warp passes its part through `stagingBytes` of shared memory, in all,
    that nothing else uses. It first waits for its own earlier parts to land,
    and with `after_all` for those of the other warps.

    1. `origin` has a coordinate per dimension of the window.
  }];
  let arguments = (ins Block_WindowAttr:$window, Variadic<I32>:$origin,
                       AnyStaticShapeTensor:$value, I32Attr:$stagingBytes,
                       UnitAttr:$afterAll);
  let assemblyFormat = [{
    qualified($window) `[` $origin `]` `,` $value `through` $stagingBytes
    (`after_all` $afterAll^)? attr-dict `:` type($value)
  }];
  let hasVerifier = 1;
}

def Block_WaitOp : Block_Op<"wait", [Block_Ordered,
    RangedTypesMatchWith<"results are the slot's buffers", "channel", "buffers",
        "::mlir::cast<ChannelType>($_self).getBuffers()">]> {
  let summary = "Waits until the next slot is full";
  let arguments = (ins Block_ChannelType:$channel);
  let results = (outs Variadic<Block_BufferType>:$buffers);
  let assemblyFormat = "$channel attr-dict `:` qualified(type($channel))";
}

def Block_ReleaseOp : Block_Op<"release", [Block_Ordered]> {
  let summary = "Frees the oldest slot that was waited for";
  let arguments = (ins Block_ChannelType:$channel, Optional<I1>:$condition);
  let assemblyFormat =
      "$channel (`if` $condition^)? attr-dict `:` qualified(type($channel))";
}

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

def Block_RolesOp : Block_Op<"roles",
    [Block_Ordered, SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "Runs each region on warps of its own";
  let description = [{
    Region `i` has `warps[i]` warps, each thread with `registers[i]` registers,
    or with its initial share where that is zero. Barriers stay within a role.

    1. There is a count of each kind per region.
    2. Only the function's `return` follows.

    ```mlir
    block.roles warps [8, 4] registers [232, 40] { ... }, { ... }
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$warps, DenseI32ArrayAttr:$registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$roles);
  let assemblyFormat = "`warps` $warps `registers` $registers attr-dict-with-keyword $roles";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Promises
//===----------------------------------------------------------------------===//

def Block_ExpectOp : Block_Op<"expect", [MemoryEffects<[MemWrite]>]> {
  let summary = "Has the simulator check what a `tile.hint` promises";
  let description = [{
    It orders nothing, and is no part of a GPU's code. Without `kind`, the
    promise is that of `tile.assume`.

    ```mlir
    block.expect contiguous %i [16] within [48] : tensor<64xi32>
    ```
  }];
  let arguments = (ins OptionalAttr<Tile_HintKind>:$kind, Tile_Value:$source,
                       DenseI64ArrayAttr:$values, DenseI64ArrayAttr:$extents);
  let assemblyFormat =
      "($kind^)? $source $values `within` $extents attr-dict `:` type($source)";
}

//===----------------------------------------------------------------------===//
// The launch
//===----------------------------------------------------------------------===//

def Block_LaunchValueOp : Block_Op<"launch_value", [Pure]> {
  let summary = "An expression that the launcher evaluates";
  let description = [{
    ```mlir
    %programs = block.launch_value "grid0 * grid1"
    ```
  }];
  let arguments = (ins StrAttr:$expression);
  let results = (outs I32:$result);
  let assemblyFormat = "$expression attr-dict";
  let hasVerifier = 1;
}

#endif
