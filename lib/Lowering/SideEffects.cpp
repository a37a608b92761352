// Ops that reach outside the language: inline assembly, launches, printing and
// assertions.

#include "Ops.h"

#include "tegula/Lowering/Lowering.h"
#include "tegula/Simulator/Markers.h"

#include "llvm/IR/InlineAsm.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

/// Narrow elements share words; others keep their type.
static Values packOperands(IRBuilderBase &ir, ValueList elements) {
  unsigned bits = elements[0]->getType()->getScalarSizeInBits();
  return bits == 8 || bits == 16 ? packWords(ir, elements) : Values(elements);
}

void lowering::lower(Emitter &e, tile::AssemblyOp op) {
  size_t pack = op.getPack(), registers = 1;
  for (mlir::Value value :
       concat<mlir::Value>(op.getArguments(), op.getResults()))
    registers =
        std::max<size_t>(registers, e.getLayout(value).getRegisterCount());
  SmallVector<Type *> outputs;
  SmallVector<size_t> wordCounts;
  for (mlir::Type type : op.getResultTypes()) {
    Values words = packOperands(
        e.ir, Values(pack, Constant::getNullValue(e.getType(type))));
    outputs.append(words.size(), words[0]->getType());
    wordCounts.push_back(words.size());
  }
  Type *result = outputs.empty() ? e.ir.getVoidTy()
                 : outputs.size() == 1
                     ? outputs[0]
                     : StructType::get(e.ir.getContext(), outputs);

  SmallVector<Values> tiles(op.getNumResults());
  for (size_t first = 0; first < registers; first += pack) {
    Values inputs;
    for (mlir::Value argument : op.getArguments()) {
      // A thread with too few elements repeats them.
      Values tile = e.get(argument), elements;
      for (size_t reg : seq(first, first + pack))
        elements.push_back(tile[reg % tile.size()]);
      inputs.append(packOperands(e.ir, elements));
    }
    auto *type = FunctionType::get(
        result, map_to_vector(inputs, std::mem_fn(&Value::getType)), false);
    if (Error error = InlineAsm::verify(type, op.getConstraints())) {
      op.emitError() << "the constraints \"" << op.getConstraints()
                     << "\" do not fit " << outputs.size() << " outputs and "
                     << inputs.size()
                     << " inputs: " << toString(std::move(error));
      e.hasFailed = true;
      return;
    }
    CallInst *call = e.ir.CreateCall(
        InlineAsm::get(type, op.getText(), op.getConstraints(), !op.getPure()),
        inputs);
    unsigned next = 0;
    for (auto [tile, count, type] :
         zip(tiles, wordCounts, op.getResultTypes())) {
      for (unsigned end = next + count; next < end; ++next) {
        Value *word =
            outputs.size() == 1 ? call : e.ir.CreateExtractValue(call, next);
        Type *element = e.getType(type);
        tile.append(word->getType() == element
                        ? Values{word}
                        : unpackWords(e.ir, word, element));
      }
    }
  }
  for (auto [value, tile] : zip(op.getResults(), tiles))
    e.set(value, ValueList(tile).take_front(registers));
}

static void fail(Emitter &e, mlir::Operation *op, StringRef message) {
  SmallVector<mlir::FileLineColRange> stack = getCallStack(op->getLoc());
  e.isa->fail(message, stack.empty() ? "" : stack[0].getFilename().getValue(),
              stack.empty() ? 0 : stack[0].getStartLine());
}

// A launch needs the child's plan, and a child may launch itself. So each child
// brings a function that launches it, from the grid and the arguments.
constexpr StringLiteral kLauncherPrefix = "launch.";

void lowering::defineLauncher(Emitter &e) {
  SmallVector<Type *> types(3, e.ir.getInt32Ty());
  append_range(types, e.function->getFunctionType()->params());
  auto *launcher =
      Function::Create(FunctionType::get(e.ir.getInt1Ty(), types, false),
                       Function::ExternalLinkage, "", e.module);
  std::string name = (kLauncherPrefix + e.plan.name).str();
  if (Function *declared = e.module.getFunction(name)) {
    declared->replaceAllUsesWith(launcher);
    declared->eraseFromParent();
  }
  launcher->setName(name);
  e.ir.SetInsertPoint(BasicBlock::Create(e.ir.getContext(), "", launcher));
  e.ir.SetCurrentDebugLocation({});
  Values values(make_pointer_range(launcher->args()));
  e.ir.CreateRet(e.isa->launches->launch(*e.function, e.plan,
                                         ValueList(values).take_front(3),
                                         ValueList(values).drop_front(3)));
}

void lowering::lower(Emitter &e, tile::LaunchOp op) {
  bool isCombiner = op->getParentOfType<tile::ReduceOp>() ||
                    op->getParentOfType<tile::ScanOp>();
  if (isCombiner || !e.chip.launchesKernels) {
    op.emitError() << "a grid cannot be launched from "
                   << (isCombiner ? "a combiner, which runs any number of times"
                                  : "a kernel on this chip");
    e.hasFailed = true;
    return;
  }
  Values values;
  for (mlir::Value operand : op->getOperands())
    values.push_back(
        operand.getType().isInteger(1)
            ? e.ir.CreateZExt(e.getScalar(operand), e.ir.getInt8Ty())
            : e.getScalar(operand));
  Value *launches = e.ir.CreateIsNull(e.role.thread);
  for (Value *extent : ValueList(values).take_front(3))
    launches = e.ir.CreateAnd(launches, e.ir.CreateIsNotNull(extent));
  e.when(launches, [&] {
    Value *isQueued = e.call((kLauncherPrefix + op.getChild()).str(),
                             e.ir.getInt1Ty(), values, false);
    e.when(e.ir.CreateNot(isQueued), [&] {
      fail(e, op,
           "tl.launch was refused: the grid is negative or too large, or more "
           "than 2048 launches are waiting");
    });
  });
}

/// The conversion for `printf`, and the value as that takes it.
static std::pair<std::string, Value *>
preparePrinting(Emitter &e, tile::PrintOp op, Value *value) {
  mlir::Type type = getElementTypeOrSelf(op.getValue());
  if (isa<mlir::FloatType>(type) && !op.getHex())
    return {"%f",
            castFloats(e, {value, value}, type,
                       mlir::Float64Type::get(op.getContext()), false)[0]};
  bool isSigned = type.isInteger() && !type.isInteger(1) &&
                  !op.getIsUnsigned() && !op.getHex();
  Value *wide = e.ir.CreateIntCast(packWords(e.ir, value)[0], e.ir.getInt64Ty(),
                                   isSigned);
  if (op.getHex() || isa<tile::PointerType>(type))
    return {"0x%0" + std::to_string(2 * tile::getElementBytes(type)) + "llx",
            wide};
  return {isSigned ? "%lld" : "%llu", wide};
}

void lowering::lower(Emitter &e, tile::PrintOp op) {
  std::string prefix;
  for (char character : op.getPrefix())
    prefix.append(character == '%' ? 2 : 1, character);
  Values program = {e.isa->getBlockId(0), e.isa->getBlockId(1),
                    e.isa->getBlockId(2)};
  if (!op.getValue())
    return e.when(e.ir.CreateIsNull(e.role.thread), [&] {
      e.isa->print("pid (%u, %u, %u)" + prefix + "\n", program);
    });

  RegisterLayout layout = e.getLayout(op.getValue());
  Axes axes = block::getAxes(op.getValue().getType());
  Value *first = e.getFirstElement(layout);
  e.when(e.isFirstHolder(layout), [&] {
    for (auto [reg, element] : enumerate(e.get(op.getValue()))) {
      Values arguments = program;
      SmallVector<std::string> fields;
      Value *index = e.ir.CreateOr(first, layout.getElement(reg));
      for (unsigned axis : seq(axes.getRank())) {
        unsigned last = axes.getExtent(axis) - 1;
        fields.push_back("%" + std::to_string(std::to_string(last).size()) +
                         "u");
        arguments.push_back(
            e.ir.CreateAnd(e.ir.CreateLShr(index, axes.getShift(axis)), last));
      }
      auto [conversion, value] = preparePrinting(e, op, element);
      arguments.push_back(value);
      e.isa->print(formatv("pid (%u, %u, %u) idx ({}){}{}\n",
                           join(fields, ", "), prefix, conversion)
                       .str(),
                   arguments);
    }
  });
}

void lowering::lower(Emitter &e, tile::AssertOp op) {
  Value *fails = e.ir.CreateNot(e.ir.CreateAnd(e.get(op.getCondition())));
  e.when(e.both(fails, e.isFirstHolder(e.getLayout(op.getCondition()))),
         [&] { fail(e, op, op.getMessage()); });
  // No thread may go on to do what the assertion was to prevent.
  e.syncRole();
}

void lowering::lower(Emitter &e, block::ExpectOp op) {
  mlir::Type type = op.getSource().getType();
  bool isPointer = isa<tile::PointerType>(getElementTypeOrSelf(type));
  ArrayRef<int64_t> shape = tile::getShape(type);
  Values arguments;
  auto add = [&](uint64_t number) {
    arguments.push_back(e.ir.getInt64(number));
  };
  add(op.getKind() ? unsigned(*op.getKind()) : unsigned(Promise::True));
  add(e.role.warps);
  add(isPointer ? tile::getElementBytes(tile::getPointeeTile(type)) : 1);
  add(op.getValues().size());
  for (auto [axis, extent, value] :
       enumerate(op.getExtents(), op.getValues())) {
    add(shape.empty() ? 1 : shape[axis]);
    add(extent);
    add(value);
  }
  RegisterLayout layout = e.getLayout(op.getSource());
  Value *first = e.getFirstElement(layout);
  for (auto [reg, element] : enumerate(e.get(op.getSource())))
    arguments.append({e.ir.CreateOr(first, layout.getElement(reg)),
                      packWords(e.ir, element)[0]});
  e.tellSimulator(kPromiseMarker, arguments);
}
