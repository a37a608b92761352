#ifndef TEGULA_DIALECT_BLOCK_BLOCKTYPES_TD
#define TEGULA_DIALECT_BLOCK_BLOCKTYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Block_Dialect : Dialect {
  let name = "block";
  let cppNamespace = "::tegula::block";
  let summary = "How a thread block runs a kernel";
  let description = [{
    Layouts, buffers in shared memory, channels and the roles of warps. These
    ops mix with those of `tile`, whose tiles gain a layout as their encoding.
  }];
  let dependentDialects = ["::tegula::tile::TileDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Block_List<string element> : ArrayRefParameter<element> {
  let parser = "::tegula::block::parseList<" # element # ">($_parser)";
  let printer = "$_printer << '[' << $_self << ']'";
}

def Block_RegistersAttr : AttrDef<Block_Dialect, "Registers"> {
  let mnemonic = "registers";
  let summary = "How a tile is spread over threads";
  let description = [{
    For each bit of a lane's and of a warp's number, the bit of an element's
    row-major index that it sets, or zero where threads hold copies.

    1. Each base is zero or a power of two that no other base is.

    ```mlir
    #block.registers<lanes [4, 8, 16, 32, 64], warps [128, 256]>
    ```
  }];
  let parameters = (ins Block_List<"uint32_t">:$lanes,
                        Block_List<"uint32_t">:$warps);
  let assemblyFormat = "`<` `lanes` $lanes `,` `warps` $warps `>`";
  let genVerifyDecl = 1;
}

def Block_MemoryAttr : AttrDef<Block_Dialect, "Memory"> {
  let mnemonic = "memory";
  let summary = "How a tile lies in shared memory";
  let description = [{
    For each bit of an element's row-major index, what it XORs into the offset.

    1. No two elements share an offset, and there are no gaps.

    ```mlir
    #block.memory<[1, 2, 4, 8, 17, 34]>
    ```
  }];
  let parameters = (ins Block_List<"uint32_t">:$offsets);
  let assemblyFormat = "`<` $offsets `>`";
  let genVerifyDecl = 1;
}

def Block_AccessAttr : AttrDef<Block_Dialect, "Access"> {
  let mnemonic = "access";
  let summary = "What is proved about a tile of pointers and its mask";
  let description = [{
    Addresses are expected to be consecutive along `axis`. Each aligned run of
    `width` elements there is consecutive, aligned and under one mask value.
    `strides` has each axis's distance in elements where that is a positive
    constant, and otherwise zero. If another grid would allow a greater width,
    `best`, layouts are chosen for that, so no sum's order depends on the grid.

    ```mlir
    #block.access<axis 1, width 8, strides [0, 1]>
    ```
  }];
  let parameters = (ins "unsigned":$axis, "unsigned":$width,
      Block_List<"int64_t">:$strides,
      DefaultValuedParameter<"unsigned", "0">:$best);
  let assemblyFormat = [{
    `<` `axis` $axis `,` `width` $width `,` `strides` $strides
    (`,` `best` $best^)? `>`
  }];
  let extraClassDeclaration = [{
    unsigned getBestWidth() const { return std::max(getWidth(), getBest()); }
  }];
}

def Block_WindowAttr : AttrDef<Block_Dialect, "Window"> {
  let mnemonic = "window";
  let summary = "An array in global memory that the launcher can describe";
  let description = [{
    All fields but `argument` and `axes` are expressions over the launch.
    Dimensions are listed innermost first, and `strides` (in bytes) omits that
    one. Dimension `d` is axis `axes[d]` of the tile; a further dimension takes
    one element.

    ```mlir
    #block.window<argument 0, address "arg0", extents ["arg4", "arg3"],
                  strides ["arg5 * 2"], axes [1, 0]>
    ```
  }];
  let parameters = (ins "unsigned":$argument, "::mlir::StringAttr":$address,
      "::mlir::ArrayAttr":$extents, "::mlir::ArrayAttr":$strides,
      Block_List<"int64_t">:$axes);
  let assemblyFormat = [{
    `<` `argument` $argument `,` `address` $address `,` `extents` $extents `,`
    `strides` $strides `,` `axes` $axes `>`
  }];
}

def Block_BufferType : TypeDef<Block_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "buffer";
  let description = [{
    A tile in shared memory.

    1. The layout has an offset for each bit of the tile's index.
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tile, "MemoryAttr":$memory);
  let assemblyFormat = "`<` $tile `,` qualified($memory) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static BufferType get(::mlir::Type tile, const LinearMap &layout);
    LinearMap getLayout() const;
    unsigned getBytes() const;
  }];
}

def Block_ChannelType : TypeDef<Block_Dialect, "Channel"> {
  let mnemonic = "channel";
  let summary = "channel";
  let description = "A first-in, first-out ring; each slot holds `buffers`.";
  let parameters = (ins "unsigned":$slots,
                        ArrayRefParameter<"::mlir::Type">:$buffers);
  let assemblyFormat = "`<` $slots `of` $buffers `>`";
  let genVerifyDecl = 1;
}

#endif
