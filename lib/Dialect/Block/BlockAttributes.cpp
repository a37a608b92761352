// Which `block.` attributes exist, where each may stand, and what it holds.

#include "tegula/Dialect/Block/Block.h"
#include "tegula/Runtime/Expression.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::block;

static bool isCount(Attribute value) {
  auto number = dyn_cast<IntegerAttr>(value);
  return number && number.getType().isSignlessInteger() &&
         number.getValue().isNonNegative() && number.getValue().isIntN(31);
}

static bool areCounts(Attribute value) {
  auto entries = dyn_cast<DictionaryAttr>(value);
  return entries && llvm::all_of(entries, [](NamedAttribute entry) {
           return isCount(entry.getValue());
         });
}

static bool areNames(Attribute value) {
  auto list = dyn_cast<ArrayAttr>(value);
  return list && llvm::all_of(list, llvm::IsaPred<StringAttr>);
}

static bool areExpressions(Attribute value) {
  return areNames(value) &&
         llvm::all_of(cast<ArrayAttr>(value).getAsValueRange<StringAttr>(),
                      [](StringRef text) { return Expression::parse(text); });
}

template <typename... Kinds, typename Thing>
static bool is(Thing thing) {
  return isa<Kinds...>(thing);
}

namespace {
template <typename Thing>
struct Kind {
  bool (*includes)(Thing);
  const char *name;
};

struct Rule {
  StringRef name;
  Kind<Operation *> owner;
  Kind<Attribute> value;
};
} // namespace

using Owner = Kind<Operation *>;
constexpr Owner kModule = {is<ModuleOp>, "a module"};
constexpr Owner kAnyOp = {
    [](Operation *op) { return !isa<ModuleOp, func::FuncOp>(op); },
    "an op of a kernel"};
constexpr Owner kAccess = {is<tile::LoadOp, tile::StoreOp, tile::AtomicOp>,
                           "a load, a store or an atomic"};

using Content = Kind<Attribute>;
constexpr Content kCount = {isCount, "a number that is not negative"};
constexpr Content kNumbers = {is<DenseI64ArrayAttr>, "an array<i64>"};
constexpr Content kExpressions = {areExpressions, "a list of expressions"};
constexpr Content kNothing = {is<UnitAttr>, "no value"};

constexpr Rule kRules[] = {
    {kTargetAttr, kModule, {is<StringAttr>, "a chip's name"}},
    {kWarpsAttr, kModule, kCount},
    {kStagesAttr, kModule, kCount},
    {kMaxRegistersAttr, kModule, kCount},
    {kMaxSharedBytesAttr, kModule, kCount},
    {kUnfusedAttr, kModule, kCount},
    {kDisabledAttr, kModule, {areNames, "a list of names"}},
    {kInsistedAttr, kModule, {areCounts, "a dictionary of numbers"}},
    {kSampleAttr, kModule, kNumbers},
    {kOpaqueAttr, kModule, kNumbers},
    {kUnalignedAttr, kModule, kNumbers},
    {kLargeArraysAttr, kModule, kCount},
    {kSimulatedAttr, kModule, kCount},
    {kChildAttr, kModule, kCount},
    {kGuardsAttr, kModule, kExpressions},
    {kMissedAttr, kModule, kExpressions},
    {kSharedBytesAttr, kModule, kCount},
    {kPlanAttr, {is<func::FuncOp>, "a function"}, {is<PlanAttr>, "a plan"}},
    {kProductAttr, {is<tile::DotOp>, "a dot"}, {is<ProductAttr>, "a product"}},
    {kTransferAttr,
     {is<tile::LoadOp, AsyncCopyOp, TmaLoadOp>, "a load or its copy"},
     {is<TransferAttr>, "a transfer"}},
    {kStagingAttr, {is<tile::StoreOp>, "a store"}, kCount},
    {kAccessAttr, kAccess, {is<AccessAttr>, "an access"}},
    {kBaseAttr,
     {is<tile::LoadOp, tile::StoreOp, tile::AtomicOp, AsyncCopyOp>,
      "an access or a copy"},
     kCount},
    {kExtentsAttr,
     {is<tile::DotOp, MultiplyOp, StartMultiplyOp, TmaLoadOp, TmaStoreOp>,
      "a product, or a load or store by TMA"},
     kNumbers},
    {kAgreedAttr, kAnyOp, kNothing},
    {kRoundedAttr, {is<arith::MulFOp>, "a multiplication"}, kNothing},
    {kOwnScratchAttr, {is<ConvertOp>, "a conversion"}, kNothing},
    {kRoomAttr, kAnyOp, kCount},
    {kOffsetAttr, kAnyOp, kCount},
    {kColumnsAttr,
     {is<StartMultiplyOp, ReadyOp, AwaitOp, HandOverOp>,
      "an op on a pending product"},
     kNumbers},
    {kBarriersAttr, kAnyOp, kCount},
};

LogicalResult BlockDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  StringRef name = attribute.getName();
  const Rule *rule = std::ranges::find(kRules, name, &Rule::name);
  if (rule == std::end(kRules)) {
    rule = std::ranges::min_element(kRules, {}, [&](const Rule &each) {
      return name.edit_distance(each.name);
    });
    return op->emitError() << "unknown attribute `" << name
                           << "`; did you mean `" << rule->name << "`?";
  }
  if (!rule->owner.includes(op))
    return op->emitError() << "`" << name << "` belongs on "
                           << rule->owner.name;
  if (!rule->value.includes(attribute.getValue()))
    return op->emitError() << "`" << name << "` takes " << rule->value.name
                           << ", not " << attribute.getValue();
  return success();
}
