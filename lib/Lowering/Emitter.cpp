#include "Emitter.h"

#include "tegula/Lowering/Lowering.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/Path.h"

#include <bit>
#include <map>

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

Emitter::Emitter(const Settings &settings, Module &module, LaunchPlan &plan)
    : settings(settings), chip(settings.getChip()),
      spread(settings.getPlan().getProgramBlocks()), module(module), plan(plan),
      ir(module.getContext()), isa(chip.createInstructionSet(chip, ir)),
      debug(module) {}

SmallVector<mlir::FileLineColRange> tegula::getCallStack(mlir::Location loc) {
  if (auto call = dyn_cast<mlir::CallSiteLoc>(loc)) {
    SmallVector<mlir::FileLineColRange> stack = getCallStack(call.getCallee());
    stack.append(getCallStack(call.getCaller()));
    return stack;
  }
  if (auto position = loc->findInstanceOf<mlir::FileLineColRange>())
    return {position};
  return {};
}

DILocation *Emitter::translate(mlir::Location loc) {
  DISubprogram *kernel = function->getSubprogram();
  DILocation *caller = nullptr;
  for (mlir::FileLineColRange position : reverse(getCallStack(loc))) {
    StringRef path = position.getFilename();
    DIFile *file = debug.createFile(sys::path::filename(path),
                                    sys::path::parent_path(path));
    DILocalScope *scope = kernel;
    if (caller) {
      DISubprogram *&callee = files[position.getFilename()];
      if (!callee)
        callee = debug.createFunction(file, "inlined", "inlined", file, 1,
                                      kernel->getType(), 1, DINode::FlagZero,
                                      kernel->getSPFlags());
      scope = callee;
    } else if (file != kernel->getFile()) {
      scope = debug.createLexicalBlockFile(kernel, file);
    }
    caller = DILocation::get(ir.getContext(), position.getStartLine(),
                             position.getStartColumn(), scope, caller);
  }
  return caller
             ? caller
             : DILocation::get(ir.getContext(), kernel->getLine(), 0, kernel);
}

void Emitter::setLocation(mlir::Location loc) {
  DILocation *&known = locations[loc];
  if (!known)
    known = translate(loc);
  ir.SetCurrentDebugLocation(known);
}

Type *Emitter::getType(mlir::Type type) {
  if (llvm::isa<block::BufferType, block::MbarrierType>(type))
    return ir.getPtrTy(kSharedAddressSpace);
  type = getElementTypeOrSelf(block::getTile(type));
  if (llvm::isa<tile::PointerType>(type))
    return ir.getPtrTy(kGlobalAddressSpace);
  auto real = dyn_cast<mlir::FloatType>(type);
  if (real && real.getWidth() > 8)
    return Type::getFloatingPointTy(ir.getContext(), real.getFloatSemantics());
  return ir.getIntNTy(type.getIntOrFloatBitWidth());
}

RegisterLayout Emitter::getLayout(mlir::Value value) const {
  if (llvm::isa<mlir::RankedTensorType, block::PendingType>(value.getType()))
    return block::getLayout(block::getTile(value.getType()));
  return RegisterLayout::deal(0, {}, Log2_32(chip.warpSize),
                              Log2_32(role.warps));
}

Value *Emitter::apply(ArrayRef<Index> images, Value *bits) {
  // Bits that move by the same distance move together.
  std::map<int, Index> byDistance;
  for (auto [from, image] : enumerate(images))
    for (Index to : splitBits(image))
      byDistance[std::countr_zero(to) - int(from)] |= Index(1) << from;
  Value *result = nullptr;
  for (auto [distance, mask] : byDistance) {
    Value *part = ir.CreateAnd(bits, mask);
    if (distance)
      part = distance > 0 ? ir.CreateShl(part, distance)
                          : ir.CreateLShr(part, -distance);
    result = result ? ir.CreateXor(result, part) : part;
  }
  return result ? result : ir.getInt32(0);
}

Value *Emitter::isFirstHolder(const RegisterLayout &layout) {
  Index copies = 0;
  for (auto [bit, base] : enumerate(layout.getThreadBases()))
    copies |= Index(!base) << bit;
  return copies ? ir.CreateIsNull(ir.CreateAnd(role.thread, copies)) : nullptr;
}

Value *Emitter::both(Value *a, Value *b) {
  return a && b ? ir.CreateAnd(a, b) : a ? a : b;
}

Values Emitter::mapWords(ValueList elements,
                         function_ref<Value *(Value *)> move) {
  Values words = packWords(ir, elements);
  Type *i32 = ir.getInt32Ty();
  for (Value *&word : words) {
    Type *type = word->getType();
    if (!type->isIntegerTy(64)) {
      word = ir.CreateTrunc(move(ir.CreateZExt(word, i32)), type);
      continue;
    }
    Values halves =
        unpackVector(ir, ir.CreateBitCast(word, FixedVectorType::get(i32, 2)));
    word = ir.CreateBitCast(packVector(ir, map_to_vector(halves, move)), type);
  }
  return unpackWords(ir, words, elements[0]->getType());
}

Value *Emitter::getShared(unsigned offset) {
  constexpr StringLiteral kName = "shared_memory";
  Type *bytes = ArrayType::get(ir.getInt8Ty(), 0);
  Value *base = module.getOrInsertGlobal(kName, bytes, [&] {
    auto *memory = new GlobalVariable(
        module, bytes, false, GlobalValue::ExternalLinkage, nullptr, kName,
        nullptr, GlobalValue::NotThreadLocal, kSharedAddressSpace);
    memory->setAlignment(Align(block::kBufferAlignment));
    return memory;
  });
  if (member)
    base = ir.CreatePtrAdd(
        base, ir.CreateMul(member, ir.getInt32(plan.sharedBytes /
                                               settings.getPlan().getGang())));
  return offsetBy(base, offset);
}

Value *Emitter::offsetBy(Value *pointer, int64_t bytes) {
  if (!bytes)
    return pointer;
  Type *index = module.getDataLayout().getIndexType(pointer->getType());
  return ir.CreatePtrAdd(pointer, ConstantInt::getSigned(index, bytes));
}

Value *Emitter::createVariable(Value *initial) {
  BasicBlock &entry = function->getEntryBlock();
  Value *variable =
      IRBuilder<>(&entry, entry.begin()).CreateAlloca(initial->getType());
  ir.CreateStore(initial, variable);
  return variable;
}

BasicBlock *Emitter::createBlock() {
  return BasicBlock::Create(ir.getContext(), "", function);
}

void Emitter::when(Value *condition, function_ref<void()> emit) {
  if (!condition)
    return emit();
  BasicBlock *taken = createBlock(), *after = createBlock();
  ir.CreateCondBr(condition, taken, after);
  ir.SetInsertPoint(taken);
  emit();
  ir.CreateBr(after);
  after->moveAfter(ir.GetInsertBlock());
  ir.SetInsertPoint(after);
}

Value *Emitter::call(StringRef symbol, Type *result, ValueList arguments,
                     bool isPure) {
  CallInst *call = callByName(ir, symbol, result, arguments);
  if (isPure) {
    call->setDoesNotAccessMemory();
    call->setDoesNotThrow();
    call->addFnAttr(Attribute::WillReturn);
  }
  return call;
}

void Emitter::tellSimulator(StringRef marker, ValueList arguments) {
  if (!settings.getOptions().isSimulated)
    return;
  auto *function = cast<Function>(
      module
          .getOrInsertFunction(marker, FunctionType::get(ir.getVoidTy(), true))
          .getCallee());
  function->setOnlyAccessesInaccessibleMemory();
  function->setDoesNotThrow();
  function->setConvergent();
  ir.CreateCall(function, arguments);
}

void Emitter::syncRole() {
  if (spread > 1)
    isa->clusters->syncCluster(true);
  else if (member)
    isa->syncWarp();
  else if (role.id)
    isa->warpGroups->syncGroup(role.id, role.warps * chip.warpSize);
  else
    isa->syncBlock();
}

SmallVector<Index> lowering::span(ArrayRef<Index> bits, Index first) {
  SmallVector<Index> elements = {first};
  for (Index bit : bits)
    for (size_t index : seq(elements.size()))
      elements.push_back(elements[index] ^ bit);
  return elements;
}

Values lowering::take(ValueList tile, const RegisterLayout &layout,
                      ArrayRef<Index> elements) {
  return map_to_vector<4>(elements, [&](Index element) {
    return tile[layout.getRegister(element)];
  });
}

void lowering::put(Values &tile, const RegisterLayout &layout,
                   ArrayRef<Index> elements, ValueList values) {
  tile.resize(layout.getRegisterCount());
  for (auto [element, value] : zip_equal(elements, values))
    tile[layout.getRegister(element)] = value;
}
