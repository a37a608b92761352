#ifndef TEGULA_DIALECT_TILE_TILETYPES_TD
#define TEGULA_DIALECT_TILE_TILETYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::tegula::tile";
  let summary = "What a kernel means: operations on whole tiles";
  let description = [{
    A kernel is a module with one `func.func`, which runs once per program of a
    grid. A tile is a ranked tensor whose extents are powers of two. `arith`,
    `math` and `scf` are used as they are, with three conventions:

    - `fastmath<afn>` asks for the target's fast approximation of a division or
      of a `math` op.
    - `arith.truncf` to an 8-bit float saturates.
    - `scf.for` may carry `tile.num_stages` and `tile.unroll`.

    The module's `tile.version` is the version of this format.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
}

def Tile_PointerType : TypeDef<Tile_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "pointer";
  let description = "A 64-bit address in global memory.";
  let parameters = (ins "::mlir::Type":$pointee);
  let assemblyFormat = "`<` $pointee `>`";
  let genVerifyDecl = 1;
}

def Tile_Element : AnyTypeOf<[AnySignlessInteger, AnyFloat, Tile_PointerType]>;
def Tile_Tile : StaticShapeTensorOf<[Tile_Element]>;
class Tile_ScalarOrTileOf<list<Type> elements>
    : AnyTypeOf<!listconcat(elements, [StaticShapeTensorOf<elements>])>;
def Tile_Value : Tile_ScalarOrTileOf<[Tile_Element]>;
def Tile_Pointers : Tile_ScalarOrTileOf<[Tile_PointerType]>;
def Tile_Offsets : Tile_ScalarOrTileOf<[I32, I64]>;
def Tile_Mask : Tile_ScalarOrTileOf<[I1]>;

// Each case is [C++ name, keyword].
class Tile_Enum<string name, string summary, list<list<string>> cases>
    : I32EnumAttr<name, summary, !foreach(i, !range(cases),
          I32EnumAttrCase<cases[i][0], i, cases[i][1]>)> {
  let cppNamespace = "::tegula::tile";
}

def Tile_CachePolicy : Tile_Enum<"CachePolicy", "where an access is cached", [
  ["Default", "default"], ["All", "ca"], ["Global", "cg"], ["Never", "cv"],
  ["WriteBack", "wb"], ["Streaming", "cs"], ["WriteThrough", "wt"]]>;

def Tile_Eviction : Tile_Enum<"Eviction", "when a line leaves the cache", [
  ["Normal", "normal"], ["First", "first"], ["Last", "last"]]>;

def Tile_AtomicKind : Tile_Enum<"AtomicKind", "how an atomic updates memory", [
  ["Add", "add"], ["Max", "max"], ["Min", "min"], ["UMax", "umax"],
  ["UMin", "umin"], ["And", "and"], ["Or", "or"], ["Xor", "xor"],
  ["Exchange", "xchg"], ["CompareExchange", "cas"], ["Load", "load"],
  ["Store", "store"]]>;

def Tile_Ordering : Tile_Enum<"Ordering", "what an atomic orders", [
  ["Relaxed", "relaxed"], ["Acquire", "acquire"], ["Release", "release"],
  ["AcquireRelease", "acq_rel"]]>;

def Tile_Scope : Tile_Enum<"Scope", "who observes an atomic's ordering", [
  ["Program", "cta"], ["Device", "gpu"], ["System", "sys"]]>;

def Tile_Precision : Tile_Enum<"Precision", "how a dot reads f32 operands", [
  ["Ieee", "ieee"], ["Tf32", "tf32"]]>;

def Tile_HintKind : Tile_Enum<"HintKind", "what a hint promises", [
  ["MultipleOf", "multiple_of"], ["Contiguous", "contiguous"],
  ["Constant", "constant"], ["EachMultipleOf", "each_multiple_of"]]>;

#endif
