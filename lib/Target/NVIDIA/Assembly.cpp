#include "Assembly.h"

#include "llvm/IR/InlineAsm.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::nvidia;

/// Inputs are numbered after the outputs, so their numbers come last.
constexpr char kInputMark = '\1';

static std::string getConstraint(Type *type) {
  if (type->isFloatTy())
    return "f";
  if (type->isDoubleTy())
    return "d";
  if (type->isPointerTy() || type->isIntegerTy(64))
    return "l";
  if (type->isIntegerTy(1))
    return "b";
  return type->isIntegerTy(32) ? "r" : "h";
}

/// Whatever is narrower than 32 bits goes in a 16-bit register.
static Type *getRegisterType(Type *type) {
  return getConstraint(type) == "h" ? Type::getInt16Ty(type->getContext())
                                    : type;
}

std::string Assembly::in(Value *value) {
  Type *type = value->getType();
  if (type->isPointerTy() &&
      type->getPointerAddressSpace() == kSharedAddressSpace)
    value = ir.CreatePtrToInt(value, ir.getInt32Ty());
  else
    value = ir.CreateZExtOrBitCast(value, getRegisterType(type));
  inputs.push_back(value);
  inputConstraints.push_back(getConstraint(value->getType()));
  return kInputMark + std::to_string(inputs.size() - 1);
}

std::string Assembly::out(Type *type) {
  outputs.push_back(type);
  return "$" + std::to_string(outputs.size() - 1);
}

std::string Assembly::inOut(Value *value) {
  in(value);
  inputConstraints.back() = std::to_string(outputs.size());
  return out(value->getType());
}

template <typename Range, typename Name>
static std::string list(const Range &range, Name name) {
  return "{" + join(map_to_vector(range, name), ", ") + "}";
}

std::string Assembly::in(ValueList values) {
  return list(values, [&](Value *value) { return in(value); });
}

std::string Assembly::out(Type *type, unsigned count) {
  return list(seq(count), [&](unsigned) { return out(type); });
}

std::string Assembly::inOut(ValueList values) {
  return list(values, [&](Value *value) { return inOut(value); });
}

std::string Assembly::when(Value *condition) {
  return condition ? "@" + in(condition) + " " : "";
}

/// A type with a name, where one can be had. Every use of a result spells out
/// any other, which for a product's sums makes the IR's text ten times as long.
static Type *getRecord(ArrayRef<Type *> fields) {
  LLVMContext &context = fields[0]->getContext();
  std::string name = formatv("{}x{}", *fields[0], fields.size());
  StructType *named = StructType::getTypeByName(context, name);
  if (!named)
    named = StructType::create(context, fields, name);
  return named->elements() == fields ? named : StructType::get(context, fields);
}

Values Assembly::emitText(Kind kind, StringRef text) {
  std::string numbered;
  while (!text.empty()) {
    auto [plain, rest] = text.split(kInputMark);
    numbered += plain;
    text = rest;
    if (unsigned input = 0; !text.consumeInteger(10, input))
      numbered += "$" + std::to_string(outputs.size() + input);
  }

  SmallVector<Type *> results = map_to_vector(outputs, getRegisterType);
  SmallVector<std::string> constraints =
      map_to_vector(results, [](Type *t) { return "=" + getConstraint(t); });
  constraints.append(inputConstraints);
  if (kind == Ordered)
    constraints.push_back("~{memory}");
  Type *result = results.empty()       ? ir.getVoidTy()
                 : results.size() == 1 ? results[0]
                                       : getRecord(results);
  auto *type = FunctionType::get(
      result, map_to_vector(inputs, std::mem_fn(&Value::getType)), false);
  CallInst *call = ir.CreateCall(
      InlineAsm::get(type, numbered, join(constraints, ","), kind == Ordered),
      inputs);
  call->setDoesNotThrow();
  if (kind != Pure)
    call->setConvergent();
  if (kind != Ordered) {
    call->setDoesNotAccessMemory();
    call->addFnAttr(Attribute::WillReturn);
  }

  Values values;
  for (auto [index, output] : enumerate(outputs))
    values.push_back(ir.CreateTruncOrBitCast(
        outputs.size() == 1 ? call : ir.CreateExtractValue(call, index),
        output));
  return values;
}

StringRef nvidia::spellType(mlir::Type type, bool isOperand) {
  if (isa<mlir::Float8E4M3FNType>(type))
    return "e4m3";
  if (isa<mlir::Float8E5M2Type>(type))
    return "e5m2";
  if (type.isInteger())
    return type.isInteger(8) ? "s8" : "s32";
  if (type.isF32())
    return isOperand ? "tf32" : "f32";
  return type.isF64() ? "f64" : type.isBF16() ? "bf16" : "f16";
}

std::string nvidia::spellWords(ValueList words) {
  return (words.size() > 1 ? ".v" + std::to_string(words.size()) : "") + ".b" +
         std::to_string(words[0]->getType()->getIntegerBitWidth());
}
