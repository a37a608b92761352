// The tile dialect and its pointer type.

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tile;

#include "tegula/Dialect/Tile/TileTypesDialect.cpp.inc"
#include "tegula/Dialect/Tile/TileTypesEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Tile/TileTypes.cpp.inc"
#define GET_OP_CLASSES
#include "tegula/Dialect/Tile/TileOps.cpp.inc"

void TileDialect::initialize() {
  addTypes<PointerType>();
  addOperations<
#define GET_OP_LIST
#include "tegula/Dialect/Tile/TileOps.cpp.inc"
      >();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  auto require = [&](bool holds, StringRef what) -> LogicalResult {
    if (holds)
      return success();
    return op->emitError() << "`" << attribute.getName().getValue() << "` is "
                           << what;
  };
  auto number = dyn_cast<IntegerAttr>(attribute.getValue());
  bool isNumber = number && number.getType().isSignlessInteger() &&
                  number.getValue().isSignedIntN(32);
  if (attribute.getName() == kVersionAttr)
    return require(isNumber && isa<ModuleOp>(op), "a number on a module");
  if (attribute.getName() == kStagesAttr || attribute.getName() == kUnrollAttr)
    return require(isNumber && isa<scf::ForOp>(op), "a number on an scf.for");
  if (attribute.getName() == kSharedOffsetsAttr)
    return require(isa<DenseI32ArrayAttr>(attribute.getValue()) &&
                       isa<LoadOp>(op),
                   "an array<i32> on a load");
  return require(false, "no attribute of the tile dialect");
}

LogicalResult PointerType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  Type pointee) {
  if (isa<PointerType>(pointee) ||
      (pointee.isIntOrFloat() &&
       llvm::is_contained({8u, 16u, 32u, 64u},
                          pointee.getIntOrFloatBitWidth())))
    return success();
  return emitError() << "a pointer needs elements of 8, 16, 32 or 64 bits, got "
                     << pointee;
}

Type tile::withElement(Type type, Type element) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return RankedTensorType::get(tensor.getShape(), element,
                                 tensor.getEncoding());
  return element;
}

Type tile::getPointeeTile(Type pointers) {
  auto pointer = dyn_cast<PointerType>(getElementTypeOrSelf(pointers));
  return pointer ? withElement(pointers, pointer.getPointee()) : pointers;
}

Type tile::getMaskTile(Type type) {
  return withElement(type, IntegerType::get(type.getContext(), 1));
}

ArrayRef<int64_t> tile::getShape(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.getShape() : ArrayRef<int64_t>();
}

unsigned tile::getElementBits(Type type) {
  Type element = getElementTypeOrSelf(type);
  return isa<PointerType>(element) ? 64 : element.getIntOrFloatBitWidth();
}

unsigned tile::getElementBytes(Type type) {
  return llvm::divideCeil(getElementBits(type), 8);
}
