#ifndef TEGULA_DIALECT_TILE_TILEOPS_TD
#define TEGULA_DIALECT_TILE_TILEOPS_TD

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tegula/Dialect/Tile/TileTypes.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

// `to` has the shape and layout of `from`, with elements that `how` derives.
class Tile_TypeFrom<string from, string to, string how>
    : TypesMatchWith<to # " matches " # from, from, to,
                     "::tegula::tile::" # how # "($_self)",
                     "!get" # snakeCaseToCamelCase<to>.ret # "() || std::equal_to<>()">;

//===----------------------------------------------------------------------===//
// Making tiles
//===----------------------------------------------------------------------===//

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_ProgramIdOp : Tile_GridOp<"program_id"> {
  let summary = "This program's index along an axis of the grid";
}

def Tile_NumProgramsOp : Tile_GridOp<"num_programs"> {
  let summary = "The grid's extent along an axis";
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "The numbers from zero up";
  let description = [{
    ```mlir
    %i = tile.iota : tensor<128xi32>
    ```
  }];
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tile_SplatOp : Tile_Op<"splat", [Pure,
    TypesMatchWith<"source is an element", "result", "source",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A tile that holds one scalar everywhere";
  let description = [{
    ```mlir
    %t = tile.splat %x : tensor<16x64xf32>
    ```
  }];
  let arguments = (ins Tile_Element:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
  let hasFolder = 1;
}

//===----------------------------------------------------------------------===//
// Changing shapes
//===----------------------------------------------------------------------===//

class Tile_ShapeOp<string mnemonic>
    : Tile_Op<mnemonic, [Pure, SameOperandsAndResultElementType]> {
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_BroadcastOp : Tile_ShapeOp<"broadcast"> {
  let summary = "Repeats a tile along its axes of extent one";
  let description = [{
    1. The rank stays, and only extents of one change.

    ```mlir
    %t = tile.broadcast %x : tensor<16x1xf32> -> tensor<16x64xf32>
    ```
  }];
}

def Tile_ReshapeOp : Tile_ShapeOp<"reshape"> {
  let summary = "The same elements in row-major order, in another shape";
  let description = [{
    1. The number of elements stays.

    ```mlir
    %t = tile.reshape %x : tensor<16xf32> -> tensor<16x1xf32>
    ```
  }];
}

def Tile_TransposeOp : Tile_ShapeOp<"transpose"> {
  let summary = "Reorders the axes of a tile";
  let description = [{
    Axis `i` of the result is axis `order[i]` of the source.

    1. `order` names each source axis exactly once.
    2. `shape(result)[i] == shape(source)[order[i]]`.

    ```mlir
    %t = tile.transpose %x [1, 0] : tensor<16x64xf16> -> tensor<64x16xf16>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$order);
  let assemblyFormat =
      "$source $order attr-dict `:` type($source) `->` type($result)";
}

def Tile_JoinOp : Tile_Op<"join",
    [Pure, SameTypeOperands, SameOperandsAndResultElementType]> {
  let summary = "Stacks two tiles along a new last axis";
  let description = [{
    1. The result has the operands' shape, followed by 2.

    ```mlir
    %t = tile.join %a, %b : tensor<16xf32> -> tensor<16x2xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$first, Tile_Tile:$second);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat =
      "$first `,` $second attr-dict `:` type($first) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_SplitOp : Tile_Op<"split", [Pure, AllTypesMatch<["first", "second"]>,
                                     SameOperandsAndResultElementType]> {
  let summary = "The inverse of `join`";
  let description = [{
    1. The source has the results' shape, followed by 2.

    ```mlir
    %a, %b = tile.split %t : tensor<16x2xf32> -> tensor<16xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$first, Tile_Tile:$second);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($first)";
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather",
    [Pure, AllElementTypesMatch<["source", "result"]>,
     AllShapesMatch<["indices", "result"]>]> {
  let summary = "Picks elements of a tile along an axis";
  let description = [{
    An index is taken modulo the axis's extent.

    1. `source` and `indices` have the same extents, except along `axis`.

    ```mlir
    %t = tile.gather %x[%i] axis 1
        : tensor<4x64xf32>, tensor<4x8xi32> -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, StaticShapeTensorOf<[I32]>:$indices,
                       I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` `axis` $axis attr-dict
    `:` type($source) `,` type($indices) `->` type($result)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

def Tile_OffsetOp : Tile_Op<"offset",
    [Pure, Elementwise, AllTypesMatch<["base", "result"]>]> {
  let summary = "Moves pointers by signed numbers of elements";
  let description = [{
    ```mlir
    %q = tile.offset %p, %i : tensor<64x!tile.ptr<f16>>, tensor<64xi32>
    ```
  }];
  let arguments = (ins Tile_Pointers:$base, Tile_Offsets:$offset);
  let results = (outs Tile_Pointers:$result);
  let assemblyFormat =
      "$base `,` $offset attr-dict `:` type($base) `,` type($offset)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_CastPointerOp : Tile_Op<"cast_pointer", [Pure, Elementwise]> {
  let summary = "Reads an address as another pointer, or to or from `i64`";
  let description = [{
    ```mlir
    %q = tile.cast_pointer %p : !tile.ptr<f16> -> i64
    ```
  }];
  let arguments = (ins Tile_ScalarOrTileOf<[Tile_PointerType, I64]>:$source);
  let results = (outs Tile_ScalarOrTileOf<[Tile_PointerType, I64]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_WindowOp : Tile_Op<"window", [Pure, AttrSizedOperandSegments,
    TypesMatchWith<"base is one of the pointers", "pointers", "base",
                   "::mlir::getElementTypeOrSelf($_self)">,
    TypesMatchWith<"mask matches pointers", "pointers", "mask",
                   "::tegula::tile::getMaskTile($_self)">]> {
  let summary = "The pointers to a tile of a strided array, and which are inside it";
  let description = [{
    The tile starts at the index `origin`, and `strides` count elements. Only the
    axes in `checked` have an extent, and an edge at zero. `aligned` promises that
    `base` and all strides but the last are multiples of 16 bytes, as far as they
    come from memory.

    1. There is an origin and a stride per axis, and an extent per checked axis.

    ```mlir
    %p, %inside = tile.window %a[%row, %k] strides [%pitch, %one]
        within [%rows, %depth] along [0, 1] aligned : tensor<128x64x!tile.ptr<f16>>
    ```
  }];
  let arguments = (ins Tile_PointerType:$base, Variadic<I32>:$origin,
      Variadic<I64>:$strides, Variadic<I64>:$extents, DenseI64ArrayAttr:$checked,
      UnitAttr:$aligned);
  let results = (outs StaticShapeTensorOf<[Tile_PointerType]>:$pointers,
                      Tile_Mask:$mask);
  let assemblyFormat = [{
    $base `[` $origin `]` `strides` ` ` `[` $strides `]` `within` ` ` `[` $extents `]`
    `along` $checked (`aligned` $aligned^)? attr-dict `:` type($pointers)
  }];
  let hasVerifier = 1;
}

def Tile_LoadOp : Tile_Op<"load", [AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    TypesMatchWith<"result matches pointer", "pointer", "result",
                   "::tegula::tile::getPointeeTile($_self)">,
    Tile_TypeFrom<"pointer", "mask", "getMaskTile">,
    Tile_TypeFrom<"pointer", "fill", "getPointeeTile">]> {
  let summary = "Reads global memory";
  let description = [{
    Where `mask` is false nothing is read, and the result is `fill`, or zero.

    ```mlir
    %x = tile.load %p if %live else %fill cache cg evict first volatile
        : tensor<64x!tile.ptr<f16>>
    ```
  }];
  let arguments = (ins Tile_Pointers:$pointer, Optional<Tile_Mask>:$mask,
      Optional<Tile_Value>:$fill,
      DefaultValuedAttr<Tile_CachePolicy, "CachePolicy::Default">:$cache,
      DefaultValuedAttr<Tile_Eviction, "Eviction::Normal">:$eviction,
      UnitAttr:$isVolatile);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $pointer (`if` $mask^)? (`else` $fill^)? (`cache` $cache^)?
    (`evict` $eviction^)? (`volatile` $isVolatile^)? attr-dict `:` type($pointer)
  }];
}

def Tile_StoreOp : Tile_Op<"store", [MemoryEffects<[MemWrite]>,
    TypesMatchWith<"value matches pointer", "pointer", "value",
                   "::tegula::tile::getPointeeTile($_self)">,
    Tile_TypeFrom<"pointer", "mask", "getMaskTile">]> {
  let summary = "Writes global memory where `mask` is true";
  let description = [{
    ```mlir
    tile.store %p, %x if %live cache cs evict last : tensor<64x!tile.ptr<f16>>
    ```
  }];
  let arguments = (ins Tile_Pointers:$pointer, Tile_Value:$value,
      Optional<Tile_Mask>:$mask,
      DefaultValuedAttr<Tile_CachePolicy, "CachePolicy::Default">:$cache,
      DefaultValuedAttr<Tile_Eviction, "Eviction::Normal">:$eviction);
  let assemblyFormat = [{
    $pointer `,` $value (`if` $mask^)? (`cache` $cache^)? (`evict` $eviction^)?
    attr-dict `:` type($pointer)
  }];
}

def Tile_AtomicOp : Tile_Op<"atomic", [AttrSizedOperandSegments,
    MemoryEffects<[MemRead, MemWrite]>,
    Tile_TypeFrom<"pointer", "value", "getPointeeTile">,
    TypesMatchWith<"result matches pointer", "pointer", "result",
                   "::tegula::tile::getPointeeTile($_self)">,
    Tile_TypeFrom<"pointer", "expected", "getPointeeTile">,
    Tile_TypeFrom<"pointer", "mask", "getMaskTile">]> {
  let summary = "Updates global memory atomically, and gives the old values";
  let description = [{
    Where `mask` is false, and for `store`, the result is zero. A release
    covers all that the program did before, and an acquire all that it does after.

    1. `cas`, and only `cas`, has `expected`. Only `load` has no `value`.
    2. `load` does not release, and `store` does not acquire. They take any type.
    3. Floats otherwise take `add`, `xchg` and `cas`.
    4. Elements otherwise have 32 or 64 bits; those of 16 take `cas`, and `add`
       if they are floats.

    ```mlir
    %old = tile.atomic add %p, %x if %live acq_rel gpu : tensor<8x!tile.ptr<f32>>
    %was = tile.atomic cas %lock, %one expecting %zero acquire gpu : !tile.ptr<i32>
    %now = tile.atomic load %flag acquire sys : !tile.ptr<i32>
    ```
  }];
  let arguments = (ins Tile_AtomicKind:$kind, Tile_Pointers:$pointer,
      Optional<Tile_Value>:$value, Optional<Tile_Value>:$expected,
      Optional<Tile_Mask>:$mask, Tile_Ordering:$ordering, Tile_Scope:$scope);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $kind $pointer (`,` $value^)? (`expecting` $expected^)? (`if` $mask^)?
    $ordering $scope attr-dict `:` type($pointer)
  }];
  let extraClassDeclaration = [{
    bool acquires() {
      return getOrdering() == Ordering::Acquire ||
             getOrdering() == Ordering::AcquireRelease;
    }
    bool releases() {
      return getOrdering() == Ordering::Release ||
             getOrdering() == Ordering::AcquireRelease;
    }
    /// Whether the program waits for it: for its result, or only to acquire.
    bool isAwaited() { return !getResult().use_empty() || acquires(); }
  }];
  let hasVerifier = 1;
}

def Tile_BarrierOp : Tile_Op<"barrier", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Orders all of this program's accesses before it and after it";
  let assemblyFormat = "attr-dict";
}

def Tile_HintOp : Tile_Op<"hint", [Pure, SameOperandsAndResultType]> {
  let summary = "Passes on a value, with a promise per axis";
  let description = [{
    Cut axis `d` into runs of `values[d]` elements. `contiguous` promises that
    each run counts up by one, and `constant` that each holds one value.
    `multiple_of` promises that every stretch which is known to count up starts
    at a multiple of `values[d]`, and `each_multiple_of` that every element is a
    multiple of them all; for pointers that is in bytes. Only the leading
    `extents` elements, if those are given, have to keep the promise.

    1. There is a positive value and an extent per axis, or one for a scalar.

    ```mlir
    %j = tile.hint multiple_of %i [16] : tensor<64xi32>
    ```
  }];
  let arguments = (ins Tile_HintKind:$kind, Tile_Value:$source,
      DenseI64ArrayAttr:$values, OptionalAttr<DenseI64ArrayAttr>:$extents);
  let results = (outs Tile_Value:$result);
  let assemblyFormat =
      "$kind $source $values (`within` $extents^)? attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Tile_AssumeOp : Tile_Op<"assume", [MemoryEffects<[MemWrite]>]> {
  let summary = "Promises that every element is true";
  let description = [{
    ```mlir
    tile.assume %positive : i1
    ```
  }];
  let arguments = (ins Tile_Mask:$condition);
  let assemblyFormat = "$condition attr-dict `:` type($condition)";
}

//===----------------------------------------------------------------------===//
// Combining elements
//===----------------------------------------------------------------------===//

def Tile_DecodeOp : Tile_Op<"decode", [Pure]> {
  let summary = "The values of a tile in a microscaling format";
  let description = [{
    An `i8` of the source holds two e2m1 numbers, the low one first. Each group
    along the last axis is multiplied by its scale: a float, or an `i8` that is
    an exponent as in `f32`. The exponent 255 stands for NaN, or with `fast` for
    anything. A dot may take the values without rounding them.

    1. The source has `i8` or floats, the scales likewise, and the result `f16`
       or `bf16`.
    2. The shapes are equal but for the last axis. There the result has an
       element for each number, and the scales have at most as many.

    ```mlir
    %v = tile.decode %x, %s : tensor<64x32xi8>, tensor<64x2xi8> -> tensor<64x64xbf16>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Optional<Tile_Tile>:$scales,
                       UnitAttr:$fast);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source (`,` $scales^)? (`fast` $fast^)? attr-dict
    `:` type($source) (`,` type($scales)^)? `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["addend", "result"]>]> {
  let summary = "`lhs @ rhs + addend`";
  let description = [{
    Integers are signed. With `tf32`, the low 13 bits of `f32` operands may be
    ignored. With `scales`, the operands stand for what `decode` makes of them
    along K; `expand-scaled-dots` gives that form to the dots that the chip has
    an instruction for.

    1. The shapes are `M x K`, `K x N` and `M x N`, after equal batch axes.
    2. The operands have one element type, except that 8-bit floats may mix.
    3. `i8` gives `i32`, `f64` gives `f64`, and the rest `f32`; `f16` and 8-bit
       floats may also give `f16`.
    4. Scales are `M x G` and `N x G`, of one type, where `G` divides `K`. The
       operands then have 8 bits, and give `f32`.

    ```mlir
    %d = tile.dot %a, %b, %c precision tf32
        : tensor<64x32xf32>, tensor<32x16xf32> -> tensor<64x16xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, Tile_Tile:$addend,
      Variadic<Tile_Tile>:$scales,
      DefaultValuedAttr<Tile_Precision, "Precision::Ieee">:$precision);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $addend (`scales` `(` $scales^ `:` type($scales) `)`)?
    (`precision` $precision^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_Op<"reduce",
    [RecursiveMemoryEffects, RecursivelySpeculatable, SameOperandsShape]> {
  let summary = "Combines the elements along an axis, in any order";
  let description = [{
    1. The combiner takes one element of each source, then another of each, and
       yields one of each.
    2. The results lack the axis; from one axis, they are scalars.

    ```mlir
    %sum = tile.reduce %x axis 1 : tensor<16x64xf32> -> tensor<16xf32> {
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, I32Attr:$axis);
  let results = (outs Variadic<Tile_Value>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $sources `axis` $axis attr-dict `:` type($sources) `->` type($results)
    $combiner
  }];
  let hasRegionVerifier = 1;
}

def Tile_ScanOp : Tile_Op<"scan",
    [RecursiveMemoryEffects, RecursivelySpeculatable, SameOperandsShape]> {
  let summary = "Combines each element with all before it along an axis";
  let description = [{
    The combiner's first operands stand for the elements met earlier, which with
    `reverse` are those with higher indices.

    1. The combiner is as for `reduce`.
    2. The results have the sources' types.

    ```mlir
    %sums = tile.scan %x axis 0 reverse : tensor<64xi32> -> tensor<64xi32> {
    ^bb0(%a: i32, %b: i32):
      %c = arith.addi %a, %b : i32
      tile.yield %c : i32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, I32Attr:$axis,
                       UnitAttr:$reverse);
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $sources `axis` $axis (`reverse` $reverse^)? attr-dict
    `:` type($sources) `->` type($results) $combiner
  }];
  let hasRegionVerifier = 1;
}

def Tile_YieldOp : Tile_Op<"yield",
    [Pure, Terminator, ParentOneOf<["ReduceOp", "ScanOp"]>]> {
  let summary = "Ends a combiner";
  let arguments = (ins Variadic<Tile_Element>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Tile_HistogramOp : Tile_Op<"histogram", [Pure]> {
  let summary = "Counts how often each index of the result occurs";
  let description = [{
    Other values are not counted.

    ```mlir
    %counts = tile.histogram %x : tensor<512xi32> -> tensor<16xi32>
    ```
  }];
  let arguments = (ins 1DTensorOf<[I32]>:$source);
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

//===----------------------------------------------------------------------===//
// Reaching outside
//===----------------------------------------------------------------------===//

def Tile_ClockOp : Tile_Op<"clock", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Reads the multiprocessor's cycles, or the device's steady clock";
  let description = [{
    Each thread reads it for itself. The length of a steady tick is the chip's.

    ```mlir
    %cycles = tile.clock
    %ticks = tile.clock steady
    ```
  }];
  let arguments = (ins UnitAttr:$steady);
  let results = (outs I64:$result);
  let assemblyFormat = "(`steady` $steady^)? attr-dict";
}

def Tile_CallOp : Tile_Op<"call",
    [Elementwise, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Calls a scalar function on each element";
  let description = [{
    Without `library`, the function is one of the target's math library, named
    as in C: `erff` takes `f32` and `erf` takes `f64`.

    ```mlir
    %y = tile.call "erff"(%x) pure : (tensor<64xf32>) -> tensor<64xf32>
    %z = tile.call "noise"(%x) from "mine" : (tensor<64xf32>) -> tensor<64xf32>
    ```
  }];
  let arguments = (ins StrAttr:$symbol, Variadic<Tile_Value>:$arguments,
                       OptionalAttr<StrAttr>:$library, UnitAttr:$pure);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $symbol `(` $arguments `)` (`from` $library^)? (`pure` $pure^)? attr-dict
    `:` functional-type($arguments, $result)
  }];
}

def Tile_AssemblyOp : Tile_Op<"assembly",
    [Elementwise, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Runs the target's assembly on `pack` elements at a time";
  let description = [{
    Elements narrower than 32 bits are packed into 32-bit registers.

    ```mlir
    %y = tile.assembly "brev.b32 $0, $1;", "=r,r"(%x) pack 1 pure
        : (tensor<64xi32>) -> tensor<64xi32>
    ```
  }];
  let arguments = (ins StrAttr:$text, StrAttr:$constraints,
      Variadic<Tile_Value>:$arguments,
      ConfinedAttr<I32Attr, [IntPositive]>:$pack, UnitAttr:$pure);
  let results = (outs Variadic<Tile_Value>:$results);
  let assemblyFormat = [{
    $text `,` $constraints `(` $arguments `)` `pack` $pack (`pure` $pure^)?
    attr-dict `:` functional-type($arguments, $results)
  }];
}

def Tile_LaunchOp : Tile_Op<"launch", [MemoryEffects<[MemWrite]>]> {
  let summary = "Has a grid of another kernel run when this grid has ended";
  let description = [{
    The child is the function of a nested module, whose `block.warps` it takes.
    A grid with an extent of zero runs nothing.

    ```mlir
    tile.launch "fill"[%count, %one, %one](%x) : !tile.ptr<f32>
    ```
  }];
  let arguments = (ins StrAttr:$child, I32:$x, I32:$y, I32:$z,
                       Variadic<Tile_Element>:$arguments);
  let assemblyFormat = [{
    $child `[` $x `,` $y `,` $z `]` `(` $arguments `)` attr-dict
    (`:` type($arguments)^)?
  }];
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Prints each element of a value, after a prefix";
  let description = [{
    ```mlir
    tile.print "row" %x : tensor<8xi32> unsigned hex
    ```
  }];
  let arguments = (ins StrAttr:$prefix, Optional<Tile_Value>:$value,
                       UnitAttr:$isUnsigned, UnitAttr:$hex);
  let assemblyFormat = [{
    $prefix ($value^ `:` type($value))? (`unsigned` $isUnsigned^)? (`hex` $hex^)?
    attr-dict
  }];
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the launch unless every element is true";
  let description = [{
    ```mlir
    tile.assert %ok, "index out of range" : tensor<8xi1>
    ```
  }];
  let arguments = (ins Tile_Mask:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
}

#endif
