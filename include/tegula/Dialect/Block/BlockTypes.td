#ifndef TEGULA_DIALECT_BLOCK_BLOCKTYPES_TD
#define TEGULA_DIALECT_BLOCK_BLOCKTYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Block_Dialect : Dialect {
  let name = "block";
  let cppNamespace = "::tegula::block";
  let summary = "How a thread block runs a kernel";
  let description = [{
    Layouts, buffers in shared memory, channels and the roles of warps. These
    ops mix with those of `tile`, whose tiles gain a layout as their encoding.
    An attribute whose name starts with `block.` must be one that
    `include/tegula/Dialect/Block/Block.h` lists, in its place and of its type.
  }];
  let dependentDialects = ["::tegula::tile::TileDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

// Each case is [C++ name, keyword].
class Block_Enum<string name, string summary, list<list<string>> cases>
    : I32EnumAttr<name, summary, !foreach(i, !range(cases),
          I32EnumAttrCase<cases[i][0], i, cases[i][1]>)> {
  let cppNamespace = "::tegula::block";
}

def Block_ProgramOrder : Block_Enum<"ProgramOrder", "how blocks take programs", [
  ["OneEach", "one_each"], ["Strided", "strided"], ["Queued", "queued"],
  ["Ganged", "ganged"]]>;

def Block_Means : Block_Enum<"Means", "what moves a tile", [
  ["AsyncCopy", "async_copy"], ["Tma", "tma"]]>;

def Block_ChannelKind : Block_Enum<"ChannelKind", "what guards a slot", [
  ["CopyGroups", "copy_groups"], ["Mbarriers", "mbarriers"],
  ["BetweenRoles", "between_roles"]]>;

def Block_Space : Block_Enum<"Space", "a kind of memory", [
  ["Shared", "shared"], ["Global", "global"]]>;

def Block_Peers : Block_Enum<"Peers", "who meets at a barrier", [
  ["Warp", "warp"], ["Cluster", "cluster"],
  ["ClusterRelaxed", "cluster_relaxed"]]>;

class Block_Count<string otherwise> : DefaultValuedParameter<"unsigned", otherwise>;
def Block_DefaultOrder : EnumParameter<Block_ProgramOrder> {
  let defaultValue = "ProgramOrder::OneEach";
}
def Block_Flag : DefaultValuedParameter<"bool", "false">;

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

def Block_PlanAttr : AttrDef<Block_Dialect, "Plan"> {
  let mnemonic = "plan";
  let summary = "What the planner chose for a kernel";
  let description = [{
    A program runs on `warps` warps, whose threads may each use `registers`
    registers if `resident` blocks are to share a multiprocessor. With `capped`,
    the assembler is held to that. `producer_warps` more warps fill the
    channels; if `producer_registers` is not zero, they keep that many and hand
    the rest over. `cluster` blocks run together: with `spread` on one program,
    whose `warps` they divide, and otherwise sharing the loads of their own.

    By `order`, a block runs one program; or stays, and steps by the number of
    blocks or draws from a queue; or runs a gang of eight, one on each warp.

    1. `warps` and `cluster` are powers of two, and a spread program has a warp
       for each block.
    2. Only a producer hands registers over, in multiples of eight.
    3. A ganged program has one warp.

    ```mlir
    #block.plan<warps = 8, registers = 240, resident = 1, producer_warps = 1,
                producer_registers = 24, order = strided>
    ```
  }];
  let parameters = (ins "unsigned":$warps, "unsigned":$registers,
      "unsigned":$resident, Block_Flag:$capped,
      Block_Count<"0">:$producer_warps, Block_Count<"0">:$producer_registers,
      Block_DefaultOrder:$order,
      Block_Count<"1">:$cluster, Block_Flag:$spread);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The blocks that run one program.
    unsigned getProgramBlocks() const { return getSpread() ? getCluster() : 1; }
    bool multicasts() const { return getCluster() > 1 && !getSpread(); }
    bool isPersistent() const {
      return getOrder() == ProgramOrder::Strided || getOrder() == ProgramOrder::Queued;
    }
    /// The programs that a block runs side by side.
    unsigned getGang() const { return getOrder() == ProgramOrder::Ganged ? 8 : 1; }
  }];
}

def Block_ProductAttr : AttrDef<Block_Dialect, "Product"> {
  let mnemonic = "product";
  let summary = "What the planner chose for a dot";
  let description = [{
    `instruction` names a row of the chip's table, or is `fma`, and `layout` is
    that of the result. An asynchronous instruction reads its right operand from
    shared memory, and with `shared_lhs` its left one too.

    ```mlir
    #block.product<instruction = "wgmma.f32.f16", layout = #rows, shared_lhs = true>
    ```
  }];
  let parameters = (ins "::mlir::StringAttr":$instruction,
      "RegistersAttr":$layout, Block_Flag:$shared_lhs);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Block_TransferAttr : AttrDef<Block_Dialect, "Transfer"> {
  let mnemonic = "transfer";
  let summary = "What the planner chose for a load that goes to shared memory";
  let description = [{
    Loads that name one `channel` from one block arrive together. With
    `ahead`, they run ahead of their loop. With `after_writes`, TMA may read
    what ordinary stores wrote before.

    1. There is at least one slot, and for copy groups two.
    2. Copy groups take no TMA.

    ```mlir
    #block.transfer<means = tma, kind = between_roles, channel = 0, slots = 3>
    ```
  }];
  let parameters = (ins EnumParameter<Block_Means>:$means,
      EnumParameter<Block_ChannelKind>:$kind, "unsigned":$channel,
      "unsigned":$slots, Block_Flag:$ahead, Block_Flag:$after_writes);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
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

def Block_SlotType : TypeDef<Block_Dialect, "Slot"> {
  let mnemonic = "slot";
  let summary = "slot";
  let description = [{
    A token for a full slot of a channel. A token has exactly one use, in the
    block that defines it; a loop or a branch may hand it on.
  }];
}

def Block_PendingType : TypeDef<Block_Dialect, "Pending"> {
  let mnemonic = "pending";
  let summary = "pending product";
  let description = "A token for a product that is still being computed.";
  let parameters = (ins "::mlir::RankedTensorType":$tile);
  let assemblyFormat = "`<` $tile `>`";
}

def Block_MbarrierType : TypeDef<Block_Dialect, "Mbarrier"> {
  let mnemonic = "mbarrier";
  let summary = "mbarrier";
  let description = [{
    A barrier in shared memory. Its phase flips when all arrivals have come, and
    all the bytes that they announced have landed.
  }];
}

#endif
