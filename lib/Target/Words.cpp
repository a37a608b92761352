// Packs elements into the words that instructions take, and calls functions.

#include "tegula/Target/InstructionSet.h"

#include "llvm/IR/Module.h"

using namespace llvm;
using namespace tegula;

Value *tegula::packVector(IRBuilderBase &ir, ValueList elements) {
  auto *type = FixedVectorType::get(elements[0]->getType(), elements.size());
  auto *first = dyn_cast<ExtractElementInst>(elements[0]);
  if (first && first->getVectorOperandType() == type &&
      all_of(enumerate(elements), [&](auto indexed) {
        auto *extract = dyn_cast<ExtractElementInst>(indexed.value());
        return extract &&
               extract->getVectorOperand() == first->getVectorOperand() &&
               extract->getIndexOperand() == ir.getInt64(indexed.index());
      }))
    return first->getVectorOperand();
  Value *vector = PoisonValue::get(type);
  for (auto [index, element] : enumerate(elements))
    vector = ir.CreateInsertElement(vector, element, index);
  return vector;
}

Values tegula::unpackVector(IRBuilderBase &ir, Value *vector) {
  Values elements;
  for (uint64_t index :
       seq(cast<FixedVectorType>(vector->getType())->getNumElements()))
    elements.push_back(ir.CreateExtractElement(vector, index));
  return elements;
}

static unsigned getStoredBits(Type *type) {
  return type->isPointerTy() ? 64 : std::max(type->getScalarSizeInBits(), 8U);
}

static Value *reinterpret(IRBuilderBase &ir, Value *value, Type *type) {
  auto *cast = dyn_cast<BitCastInst>(value);
  if (cast && cast->getSrcTy() == type)
    return cast->getOperand(0);
  return ir.CreateBitOrPointerCast(value, type);
}

Values tegula::packWords(IRBuilderBase &ir, ValueList elements) {
  if (elements.empty())
    return {};
  Values stored(elements);
  if (elements[0]->getType()->isIntegerTy(1))
    for (Value *&element : stored)
      element = ir.CreateZExt(element, ir.getInt8Ty());
  unsigned bits = getStoredBits(elements[0]->getType());
  size_t perWord = std::clamp<size_t>(32 / bits, 1, stored.size());
  Values words;
  for (ValueList rest = stored; !rest.empty(); rest = rest.drop_front(perWord))
    words.push_back(reinterpret(
        ir, perWord == 1 ? rest[0] : packVector(ir, rest.take_front(perWord)),
        ir.getIntNTy(bits * perWord)));
  return words;
}

Values tegula::unpackWords(IRBuilderBase &ir, ValueList words, Type *element) {
  Type *stored = element->isIntegerTy(1) ? ir.getInt8Ty() : element;
  Values elements;
  for (Value *word : words) {
    unsigned count =
        word->getType()->getScalarSizeInBits() / getStoredBits(element);
    if (count == 1)
      elements.push_back(reinterpret(ir, word, stored));
    else
      elements.append(unpackVector(
          ir, reinterpret(ir, word, FixedVectorType::get(stored, count))));
  }
  if (stored != element)
    for (Value *&value : elements)
      value = ir.CreateIsNotNull(value);
  return elements;
}

CallInst *tegula::callByName(IRBuilderBase &ir, StringRef name, Type *result,
                             ValueList arguments) {
  auto *type = FunctionType::get(
      result, map_to_vector(arguments, std::mem_fn(&Value::getType)), false);
  return ir.CreateCall(
      ir.GetInsertBlock()->getModule()->getOrInsertFunction(name, type),
      arguments);
}
