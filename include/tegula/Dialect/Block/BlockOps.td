#ifndef TEGULA_DIALECT_BLOCK_BLOCKOPS_TD
#define TEGULA_DIALECT_BLOCK_BLOCKOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/LoopLikeInterface.td"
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

def Block_GatherOp : Block_Op<"gather",
    [MemoryEffects<[MemRead]>, AllShapesMatch<["indices", "result"]>]> {
  let summary = "A `tile.gather` from a buffer";
  let description = [{
    1. The buffer's tile and the result agree, except in their extents along
       `axis`.

    ```mlir
    %t = block.gather %buffer[%i] axis 1
        : !block.buffer<tensor<4x64xf32>, #rows>, tensor<4x8xi32> -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Block_BufferType:$source,
      StaticShapeTensorOf<[I32]>:$indices, I32Attr:$axis);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` `axis` $axis attr-dict `:` qualified(type($source))
    `,` type($indices) `->` type($result)
  }];
  let hasVerifier = 1;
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

    1. The shapes are as for `tile.dot`.
    2. `lhs` is a buffer only if `rhs` is, and `scales` are if it is.

    ```mlir
    %d = block.multiply "mma.f32.f16" in #rows %a, %b, %c
        : tensor<64x32xf16>, tensor<32x64xf16> -> tensor<64x64xf32>
    ```
  }];
  let arguments = (ins StrAttr:$instruction, Block_Operand:$lhs,
      Block_Operand:$rhs, AnyStaticShapeTensor:$addend,
      Variadic<Block_Operand>:$scales, Block_RegistersAttr:$layout);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $instruction `in` qualified($layout) $lhs `,` $rhs `,` $addend
    (`scales` `(` $scales^ `:` type($scales) `)`)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether the scheduler is to make a `start_multiply` of it.
    bool isAsync() { return ::mlir::isa<BufferType>(getRhs().getType()); }
  }];
}

def Block_StartMultiplyOp : Block_Op<"start_multiply", [Block_Ordered]> {
  let summary = "Starts a product by an asynchronous instruction";
  let description = [{
    Its operands must stay untouched until it is awaited. A pending `addend`
    needs no wait.

    1. The shapes are as for `tile.dot`, and `addend` has the result's tile.
    2. If `lhs` is in registers, the product is awaited in the same block.
    3. Only where another role awaits it is the result unused.

    ```mlir
    %p = block.start_multiply "wgmma.f32.f16" %a, %b, %c
        : !lhs, !rhs, tensor<64x64xf32, #rows> -> !pending
    ```
  }];
  let arguments = (ins StrAttr:$instruction,
      AnyTypeOf<[Block_Operand, Block_PendingType]>:$lhs, Block_BufferType:$rhs,
      AnyTypeOf<[AnyStaticShapeTensor, Block_PendingType]>:$addend,
      Variadic<Block_BufferType>:$scales);
  let results = (outs Block_PendingType:$result);
  let assemblyFormat = [{
    $instruction $lhs `,` $rhs `,` $addend
    (`scales` `(` $scales^ `:` type($scales) `)`)? attr-dict `:` type($lhs) `,`
    qualified(type($rhs)) `,` type($addend) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Block_AwaitOp : Block_Op<"await", [Block_Ordered]> {
  let summary = "Waits for all but the newest `pending` products";
  let description = [{
    1. The result, if there is a `product`, is its tile. An accumulator that is
       to stay in tensor memory comes as a new token instead.
    2. At least `pending` products have started since `product`.

    ```mlir
    %d = block.await pending 0 %p : !pending -> tensor<64x64xf32, #rows>
    block.await pending 1
    ```
  }];
  let arguments = (ins Optional<Block_PendingType>:$product, I32Attr:$pending);
  let results = (outs
      Optional<AnyTypeOf<[AnyStaticShapeTensor, Block_PendingType]>>:$result);
  let assemblyFormat = [{
    `pending` $pending attr-dict
    ($product^ `:` qualified(type($product)) `->` type($result))?
  }];
  let hasVerifier = 1;
}

def Block_ReadyOp : Block_Op<"ready", [Block_Ordered]> {
  let summary = "A token with nothing behind it, for a loop to start from";
  let description = [{
    1. A pending product has a `tile`, and a slot has none.

    ```mlir
    %p = block.ready %zeros : tensor<64x64xf32, #rows> -> !pending
    %s = block.ready -> !block.slot
    ```
  }];
  let arguments = (ins Optional<AnyStaticShapeTensor>:$tile);
  let results = (outs AnyTypeOf<[Block_PendingType, Block_SlotType]>:$result);
  let assemblyFormat = "($tile^ `:` type($tile))? attr-dict `->` type($result)";
  let hasVerifier = 1;
}

def Block_AllocateColumnsOp : Block_Op<"allocate_columns", [Block_Ordered]> {
  let summary = "Takes tensor memory, and sets up mbarriers for it";
  let description = [{
    There is one for each `await`, and one for each number of a `hand_over`.

    1. `columns` is a power of two from 32 to 512.
    2. A `free_columns` follows in the same block.

    ```mlir
    block.allocate_columns 256 awaits 2
    block.commit_products for 0
    block.free_columns
    ```
  }];
  let arguments = (ins I32Attr:$columns, I32Attr:$awaits,
                       DefaultValuedAttr<I32Attr, "0">:$handOvers);
  let assemblyFormat =
      "$columns `awaits` $awaits (`hand_overs` $handOvers^)? attr-dict";
  let hasVerifier = 1;
}

def Block_CommitProductsOp : Block_Op<"commit_products", [Block_Ordered]> {
  let summary = "Has the products so far signal the kernel's `await` of this number";
  let arguments = (ins I32Attr:$await);
  let assemblyFormat = "`for` $await attr-dict";
}

def Block_HandOverOp : Block_Op<"hand_over",
    [Block_Ordered, AttrSizedOperandSegments]> {
  let summary = "Puts tiles in tensor memory, and lets the multiplier go on";
  let description = [{
    The multiplier is the role that starts products. Its `take_over` of the
    same `number` waits for this; with `ahead`, for the one before, so the first
    waits for nothing.

    ```mlir
    block.hand_over 0 lhs %p : tensor<128x64xf16, #rows>
    block.take_over 0
    ```
  }];
  let arguments = (ins Optional<AnyStaticShapeTensor>:$lhs,
      Optional<AnyStaticShapeTensor>:$addend, I32Attr:$number);
  let assemblyFormat = [{
    $number (`lhs` $lhs^ `:` type($lhs))?
    (`addend` $addend^ `:` type($addend))? attr-dict
  }];
}

def Block_TakeOverOp : Block_Op<"take_over", [Block_Ordered]> {
  let summary = "Waits for a `hand_over`";
  let arguments = (ins I32Attr:$number, UnitAttr:$ahead);
  let assemblyFormat = "$number (`ahead` $ahead^)? attr-dict";
}

def Block_InColumnsOp : Block_Op<"in_columns", [Pure]> {
  let summary = "A token for a tile that is in tensor memory already";
  let description = [{
    It stands for one that would have come from another role. Where `holds` is
    false, the tile counts as zero.

    ```mlir
    %sum = block.in_columns if %is_later -> !pending
    ```
  }];
  let arguments = (ins Optional<I1>:$holds);
  let results = (outs Block_PendingType:$result);
  let assemblyFormat = "(`if` $holds^)? attr-dict `->` qualified(type($result))";
}

def Block_FreeColumnsOp : Block_Op<"free_columns", [Block_Ordered]> {
  let summary = "Gives tensor memory back, once all warps are done with it";
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Channels
//===----------------------------------------------------------------------===//

def Block_ChannelOp : Block_Op<"channel", [MemoryEffects<[MemAlloc]>]> {
  let summary = "An empty channel";
  let description = [{
    Slots are filled, waited for and released in order. With `copy_groups`, a
    wait is a barrier of the role, and slot `n + slots - 1` is filled after the
    wait for slot `n` and before the next. Otherwise each slot has an mbarrier
    for being full and one for being free. `after_writes` makes the program's
    earlier stores visible to TMA.

    1. Only `fill`, `wait` and `release` use it.
    2. All its fills have the same kinds of copy, and copy groups take no TMA.

    ```mlir
    %ring = block.channel between_roles : !block.channel<3 of !lhs, !rhs>
    ```
  }];
  let arguments = (ins Block_ChannelKind:$kind, UnitAttr:$afterWrites);
  let results = (outs Block_ChannelType:$result);
  let assemblyFormat = [{
    $kind (`after_writes` $afterWrites^)? attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    bool isBetweenRoles() { return getKind() == ChannelKind::BetweenRoles; }
    bool hasMbarriers() { return getKind() != ChannelKind::CopyGroups; }
    /// The first copy of a kind into the channel, or null.
    template <typename Copy> Copy findCopy() {
      for (::mlir::Operation *user : (*this)->getUsers())
        for (::mlir::Region &copies : user->getRegions())
          for (Copy copy : copies.getOps<Copy>())
            return copy;
      return nullptr;
    }
  }];
}

class Block_ChannelUserOp<string mnemonic, list<Trait> traits = []>
    : Block_Op<mnemonic, !listconcat([Block_Ordered], traits)> {
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ChannelOp getChannelOp() { return getChannel().getDefiningOp<ChannelOp>(); }
  }];
}

def Block_FillOp : Block_ChannelUserOp<"fill", [SingleBlock, NoTerminator]> {
  let summary = "Takes a free slot, starts copies into it, and hands it on";
  let description = [{
    Where `condition` is false, nothing is copied and no wait may follow.

    1. The region's arguments are the slot's buffers.

    ```mlir
    block.fill %ring if %more : !block.channel<3 of !lhs> {
    ^bb0(%slot: !lhs):
      block.async_copy %p to %slot {access = #rows} : tensor<64x64x!tile.ptr<f16>>, !lhs
    }
    ```
  }];
  let arguments = (ins Block_ChannelType:$channel, Optional<I1>:$condition);
  let regions = (region SizedRegion<1>:$copies);
  let assemblyFormat = [{
    $channel (`if` $condition^)? attr-dict `:` qualified(type($channel)) $copies
  }];
}

def Block_WaitOp : Block_ChannelUserOp<"wait", [
    RangedTypesMatchWith<"results are the slot's buffers", "channel", "buffers",
        "::mlir::cast<ChannelType>($_self).getBuffers()">]> {
  let summary = "Waits until the next slot is full";
  let description = [{
    ```mlir
    %slot, %buffers:2 = block.wait %ring : !block.channel<3 of !lhs, !rhs>
    ```
  }];
  let arguments = (ins Block_ChannelType:$channel);
  let results = (outs Block_SlotType:$slot, Variadic<Block_BufferType>:$buffers);
  let assemblyFormat = "$channel attr-dict `:` qualified(type($channel))";
}

def Block_ReleaseOp : Block_ChannelUserOp<"release"> {
  let summary = "Frees a slot, whose buffers nothing reads any more";
  let description = [{
    1. The slot comes from a wait for this channel, or from `ready`.

    ```mlir
    block.release %slot of %ring : !block.channel<3 of !lhs, !rhs>
    ```
  }];
  let arguments = (ins Block_SlotType:$slot, Block_ChannelType:$channel);
  let assemblyFormat =
      "$slot `of` $channel attr-dict `:` qualified(type($channel))";
}

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

def Block_AsyncCopyOp : Block_Op<"async_copy", [Block_Ordered,
    TypesMatchWith<"mask matches pointer", "pointer", "mask",
                   "::tegula::tile::getMaskTile($_self)",
                   "!getMask() || std::equal_to<>()">]> {
  let summary = "Starts copying through pointers; masked elements become zero";
  let description = [{
    1. The buffer holds what the pointers point to.
  }];
  let arguments = (ins Tile_Pointers:$pointer, Optional<Tile_Mask>:$mask,
                       Block_BufferType:$buffer, Block_AccessAttr:$access);
  let assemblyFormat = [{
    $pointer (`if` $mask^)? `to` $buffer attr-dict
    `:` type($pointer) `,` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Block_TmaLoadOp : Block_Op<"tma_load",
    [Block_Ordered, AttrSizedOperandSegments]> {
  let summary = "Starts copying a tile of an array; outside it, zeros";
  let description = [{
    Where `isCommon` is true, the other block of the cluster is copying the same
    tile, and each does half for both. With `rows`, each row of the tile has a
    last coordinate of its own, and the threads that hold those copy them.

    1. `origin` and `rows` have a coordinate per dimension of the window.
    2. It is part of a fill, or else its bytes count towards `barrier`, and
       without `rows` one thread runs it.
  }];
  let arguments = (ins Block_WindowAttr:$window, Variadic<I32>:$origin,
                       Optional<StaticShapeTensorOf<[I32]>>:$rows,
                       Block_BufferType:$buffer, Optional<I1>:$isCommon,
                       Optional<Block_MbarrierType>:$barrier);
  let assemblyFormat = [{
    qualified($window) `[` $origin `]` (`rows` $rows^ `:` type($rows))?
    `to` $buffer (`common` $isCommon^)?
    (`signals` $barrier^)? attr-dict `:` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Block_TmaStoreOp : Block_Op<"tma_store", [Block_Ordered]> {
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

class Block_BareOp<string mnemonic> : Block_Op<mnemonic, [Block_Ordered]> {
  let assemblyFormat = "attr-dict";
}

def Block_CommitCopiesOp : Block_BareOp<"commit_copies"> {
  let summary = "Closes a group of this thread's `async_copy`s";
}

def Block_AwaitCopiesOp : Block_Op<"await_copies", [Block_Ordered]> {
  let summary = "Waits for all but this thread's newest `pending` copy groups";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Block_AwaitStoresOp : Block_BareOp<"await_stores"> {
  let summary = "Waits until TMA has read all that this warp staged";
}

def Block_PrefetchMapsOp : Block_BareOp<"prefetch_maps"> {
  let summary = "Has TMA fetch the kernel's tensor maps";
}

def Block_FenceOp : Block_Op<"fence", [Block_Ordered]> {
  let summary = "Orders this thread's accesses before those of asynchronous units";
  let description = [{
    ```mlir
    block.fence shared
    ```
  }];
  let arguments = (ins Block_Space:$space);
  let assemblyFormat = "$space attr-dict";
}

//===----------------------------------------------------------------------===//
// What channels are made of
//===----------------------------------------------------------------------===//

def Block_BufferAtOp : Block_Op<"buffer_at", [Pure]> {
  let summary = "The buffer at `offset + index * stride` in shared memory";
  let description = [{
    1. `offset` and `stride` are multiples of 1024.

    ```mlir
    %rhs = block.buffer_at 16384 + %slot * 49152 : !rhs
    ```
  }];
  let arguments = (ins I32Attr:$offset, I32:$index, I32Attr:$stride);
  let results = (outs Block_BufferType:$result);
  let assemblyFormat =
      "$offset `+` $index `*` $stride attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Block_MbarrierAtOp : Block_Op<"mbarrier_at", [Pure]> {
  let summary = "Number `index` of the mbarriers at `offset` in shared memory";
  let description = [{
    1. `offset` is a multiple of 8.

    ```mlir
    %full = block.mbarrier_at 147456[%slot]
    ```
  }];
  let arguments = (ins I32Attr:$offset, I32:$index);
  let results = (outs Block_MbarrierType:$result);
  let assemblyFormat = "$offset `` `[` $index `]` attr-dict";
  let hasVerifier = 1;
}

def Block_InitBarrierOp : Block_Op<"init_barrier", [Block_Ordered]> {
  let summary = "Sets how many arrivals complete each phase of an mbarrier";
  let arguments = (ins Block_MbarrierType:$barrier,
                       ConfinedAttr<I32Attr, [IntPositive]>:$arrivals);
  let assemblyFormat = "$barrier `arrivals` $arrivals attr-dict";
}

def Block_ArriveOp : Block_Op<"arrive", [Block_Ordered]> {
  let summary = "Arrives at an mbarrier, in the threads whose `condition` is true";
  let description = [{
    With `rank`, it is that of another block of the cluster.

    ```mlir
    block.arrive %free if %is_first in_block %rank
    ```
  }];
  let arguments = (ins Block_MbarrierType:$barrier, I1:$condition,
                       Optional<I32>:$rank);
  let assemblyFormat = "$barrier `if` $condition (`in_block` $rank^)? attr-dict";
}

def Block_ExpectBytesOp : Block_Op<"expect_bytes", [Block_Ordered]> {
  let summary = "Arrives at an mbarrier, and announces the bytes of TMA loads";
  let arguments = (ins Block_MbarrierType:$barrier,
                       ConfinedAttr<I32Attr, [IntPositive]>:$bytes);
  let assemblyFormat = "$barrier `,` $bytes attr-dict";
}

def Block_ArriveAfterCopiesOp : Block_Op<"arrive_after_copies", [Block_Ordered]> {
  let summary = "Arrives at an mbarrier when this thread's copies have landed";
  let arguments = (ins Block_MbarrierType:$barrier);
  let assemblyFormat = "$barrier attr-dict";
}

def Block_ArriveAfterProductsOp
    : Block_Op<"arrive_after_products", [Block_Ordered]> {
  let summary = "Arrives at an mbarrier when this thread's products have ended";
  let arguments = (ins Block_MbarrierType:$barrier);
  let assemblyFormat = "$barrier attr-dict";
}

def Block_WaitPhaseOp : Block_Op<"wait_phase", [Block_Ordered]> {
  let summary = "Waits until an mbarrier's phase of this parity is complete";
  let arguments = (ins Block_MbarrierType:$barrier, I32:$parity);
  let assemblyFormat = "$barrier `,` $parity attr-dict";
}

def Block_SyncOp : Block_Op<"sync", [Block_Ordered]> {
  let summary = "A barrier for a warp or a cluster";
  let description = [{
    `cluster_relaxed` orders only the setting up of mbarriers. A role's barrier
    is `tile.barrier`.
  }];
  let arguments = (ins Block_Peers:$peers);
  let assemblyFormat = "$peers attr-dict";
}

def Block_PrioritizeOp : Block_Op<"prioritize", [Block_Ordered]> {
  let summary = "Sets this warp's rank at its scheduler; no instruction moves past it";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<3>]>:$priority);
  let assemblyFormat = "$priority attr-dict";
}

class Block_IdOp<string mnemonic> : Block_Op<mnemonic, [Block_Ordered]> {
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Block_ThreadIdOp : Block_IdOp<"thread_id"> {
  let summary = "This thread's number within its role";
}

def Block_WarpIdOp : Block_IdOp<"warp_id"> {
  let summary = "This warp's number within its role";
}

def Block_ElectOp : Block_IdOp<"elect"> {
  let summary = "True in one lane of the warp";
  let results = (outs I1:$result);
}

//===----------------------------------------------------------------------===//
// Roles and programs
//===----------------------------------------------------------------------===//

def Block_RolesOp : Block_Op<"roles",
    [Block_Ordered, SingleBlock, NoTerminator, NoRegionArguments,
     HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Warp specialisation: runs each region on warps of its own";
  let description = [{
    Region `i` has `warps[i]` warps, each thread with `registers[i]` registers,
    or with its initial share where that is zero. Barriers stay within a role.

    1. There is a count of each kind per region.
    2. Warps are powers of two. Registers are all zero, or all multiples of
       eight from 24 to 256.
    3. Only a cluster's barrier, `free_columns` and the function's `return`
       follow.

    ```mlir
    block.roles warps [8, 4] registers [232, 40] { ... }, { ... }
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$warps, DenseI32ArrayAttr:$registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$roles);
  let assemblyFormat = "`warps` $warps `registers` $registers attr-dict-with-keyword $roles";
  let hasVerifier = 1;
}

def Block_ForEachProgramOp : Block_Op<"for_each_program",
    [Block_Ordered, SingleBlock, NoTerminator,
     DeclareOpInterfaceMethods<LoopLikeOpInterface>]> {
  let summary = "Runs its region for each program that this block takes";
  let description = [{
    The plan's `order` says which those are. All roles get the same ones.

    1. The region's one argument is the program's number, with the grid's first
       axis counting fastest.

    ```mlir
    block.for_each_program {
    ^bb0(%program: i32):
      ...
    }
    ```
  }];
  let regions = (region SizedRegion<1>:$work);
  let assemblyFormat = "attr-dict-with-keyword $work";
  let hasVerifier = 1;
}

def Block_DrawOp : Block_Op<"draw", [Block_Ordered]> {
  let summary = "Gives the next number of one of the binary's counters";
  let description = [{
    Whoever draws `last` sets the counter back to zero, for the next launch.

    ```mlir
    %turn = block.draw %queue up to %last
    ```
  }];
  let arguments = (ins I32:$queue, I32:$last);
  let results = (outs I32:$result);
  let assemblyFormat = "$queue `up` `to` $last attr-dict";
}

def Block_CancelBlockOp : Block_Op<"cancel_block", [Block_Ordered]> {
  let summary = "Keeps a block of the grid from starting, and gives its number";
  let description = [{
    If all have started, it gives `otherwise`, and may not run again. The answer
    comes through 16 bytes at `offset` in shared memory, and completes a phase
    of `barrier`.

    ```mlir
    %next = block.cancel_block at 1024 signals %answered, %phase else %end
    ```
  }];
  let arguments = (ins I32Attr:$offset, Block_MbarrierType:$barrier,
                       I32:$parity, I32:$otherwise);
  let results = (outs I32:$result);
  let assemblyFormat =
      "`at` $offset `signals` $barrier `,` $parity `else` $otherwise attr-dict";
}

def Block_PostOp : Block_Op<"post", [Block_Ordered]> {
  let summary = "Writes a word at `offset` in shared memory";
  let arguments = (ins I32:$value, I32Attr:$offset);
  let assemblyFormat = "$value `at` $offset attr-dict";
}

def Block_FetchOp : Block_Op<"fetch", [Block_Ordered]> {
  let summary = "Reads the word at `offset` in shared memory, for a whole warp";
  let arguments = (ins I32Attr:$offset);
  let results = (outs I32:$result);
  let assemblyFormat = "$offset attr-dict";
}

def Block_NameProgramOp : Block_Op<"name_program", [Block_Ordered]> {
  let summary = "Tells the simulator which program of the grid these warps run";
  let arguments = (ins I32:$program);
  let assemblyFormat = "$program attr-dict";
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
