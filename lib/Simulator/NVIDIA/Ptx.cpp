#include "Ptx.h"

#include "llvm/ADT/StringSwitch.h"

using namespace llvm;

namespace tegula::simulator::nvidia {

using OperandKind = PtxOperand::Kind;

std::optional<PtxType> PtxType::parse(StringRef name) {
  if (name == "pred")
    return kPredicate;
  unsigned count = name.consume_back("x2") ? 2 : 1;
  auto format = StringSwitch<std::optional<FloatFormat>>(name)
                    .Case("f64", kF64)
                    .Case("f32", kF32)
                    .Case("tf32", kTF32)
                    .Case("f16", kF16)
                    .Case("bf16", kBF16)
                    .Case("e4m3", kE4M3)
                    .Case("e5m2", kE5M2)
                    .Case("e2m1", kE2M1)
                    .Default(std::nullopt);
  if (format) {
    unsigned width = bit_ceil(format->getWidth());
    if (width * count > 64)
      return std::nullopt;
    return PtxType{Kind::Float, width * count, width, *format};
  }
  size_t kind = StringRef("bus").find(name.take_front());
  unsigned width = 0;
  if (kind == StringRef::npos || !to_integer(name.substr(1), width, 10) ||
      !is_contained({8u, 16u, 32u, 64u}, width) || count > 1)
    return std::nullopt;
  return PtxType{Kind(kind), width};
}

Ptx::Ptx(Builder &builder, PtxFrame &frame, const PtxStatement &statement)
    : builder(builder), frame(frame), statement(statement) {
  SmallVector<StringRef, 8> all;
  StringRef(statement.opcode).split(all, '.');
  for (StringRef word : all) {
    if (std::optional<PtxType> type = PtxType::parse(word))
      types.push_back(*type);
    else
      words.push_back(word);
  }
  if (words.empty() || words.size() > 64)
    refuse();
}

void Ptx::refuse() const {
  builder.refuse("the PTX instruction `" + statement.opcode + "` with " +
                 Twine(size()) + " operands");
}

bool Ptx::is(StringRef start) {
  StringRef rest = statement.opcode;
  if (!rest.consume_front(start) || !(rest.empty() || rest.front() == '.'))
    return false;
  understood |= lowBits(start.count('.') + 1);
  return true;
}

bool Ptx::has(StringRef modifier) {
  size_t index = llvm::find(drop_begin(words), modifier) - words.begin();
  if (index == words.size())
    return false;
  understood |= uint64_t(1) << index;
  return true;
}

std::optional<unsigned> Ptx::choose(ArrayRef<StringRef> choices) {
  for (auto [index, choice] : enumerate(choices))
    if (has(choice))
      return index;
  return std::nullopt;
}

std::optional<StringRef> Ptx::find(StringRef prefix) {
  for (StringRef word : drop_begin(words))
    if (word.starts_with(prefix) && has(word))
      return word;
  return std::nullopt;
}

void Ptx::ignore(ArrayRef<StringRef> prefixes) {
  for (auto [index, word] : enumerate(words))
    for (StringRef prefix : prefixes)
      understood |= uint64_t(word.starts_with(prefix)) << index;
}

PtxType Ptx::getType(unsigned index) const {
  if (index >= types.size())
    refuse();
  return types[index];
}

const PtxOperand &Ptx::operator[](unsigned index) const {
  if (index >= size())
    refuse();
  return statement.operands[index];
}

Register Ptx::read(const PtxOperand &operand, PtxType type) {
  switch (operand.kind) {
  case OperandKind::Variable: {
    auto [value, width] = frame.variables[operand.value];
    if (operand.isNegated)
      return builder.compute(std::logical_not(), value);
    return width > type.width ? builder.truncate(value, type.width) : value;
  }
  case OperandKind::Special:
    if (std::optional<Register> value =
            readSpecialRegister(builder, operand.name))
      return *value;
    builder.refuse("PTX that reads `" + operand.name + "`");
  case OperandKind::Integer:
    return builder.constant(type.isFloat()
                                ? type.format.encodeInteger(operand.value, true)
                                : operand.value & lowBits(type.width));
  case OperandKind::Float:
  case OperandKind::Double: {
    FloatFormat format = operand.kind == OperandKind::Float ? kF32 : kF64;
    FloatFormat wanted = type.isFloat()     ? type.format
                         : type.width == 64 ? kF64
                                            : kF32;
    return builder.constant(format == wanted
                                ? operand.value
                                : wanted.encode(format.decode(operand.value)));
  }
  case OperandKind::List: {
    unsigned count = operand.items.size(), width = type.width / count;
    if (!width)
      refuse();
    return builder.repack(readList(operand, {PtxType::Kind::Bits, width}),
                          Widths(count, width), {type.width})[0];
  }
  case OperandKind::Sum: {
    Register sum = read(operand.items[0], type);
    for (const PtxOperand &item : drop_begin(operand.items))
      if (Register term = read(item, type); builder.getConstant(term) != 0)
        sum = builder.compute(
            [mask = lowBits(type.width)](uint64_t a, uint64_t b) {
              return (a + b) & mask;
            },
            sum, term);
    return sum;
  }
  default:
    refuse();
  }
}

Registers Ptx::readList(const PtxOperand &operand, PtxType type) {
  if (operand.kind != OperandKind::List)
    return {read(operand, type)};
  return map_to_vector<4>(
      operand.items, [&](const PtxOperand &item) { return read(item, type); });
}

int64_t Ptx::readConstant(unsigned index) {
  std::optional<uint64_t> value = builder.getConstant(read(index));
  if (!value)
    refuse();
  return int32_t(*value);
}

Register Ptx::readAddress(unsigned index, Region region) {
  const PtxOperand &operand = (*this)[index];
  if (operand.kind != OperandKind::Address)
    refuse();
  return builder.toAddress(region, read(operand.items[0], kB64));
}

void Ptx::write(const PtxOperand &operand, Register value, PtxType type) {
  if (operand.name == "_")
    return;
  if (operand.kind == OperandKind::List) {
    unsigned count = operand.items.size(), width = type.width / count;
    for (auto [item, piece] :
         zip(operand.items,
             builder.repack(value, {type.width}, Widths(count, width))))
      write(item, piece, {PtxType::Kind::Bits, width});
    return;
  }
  if (operand.kind != OperandKind::Variable)
    refuse();
  PtxFrame::Variable &variable = frame.variables[operand.value];
  if (variable.width < type.width)
    value = builder.truncate(value, variable.width);
  else if (variable.width > type.width && type.isSigned())
    value = builder.signExtend(value, type.width, variable.width);

  if (!frame.labels.empty()) {
    builder.assign(variable.value, std::identity(), value);
  } else if (std::optional<Guard> guard = std::exchange(builder.guard, {})) {
    variable.value =
        guard->value ? builder.select(guard->predicate, value, variable.value)
                     : builder.select(guard->predicate, variable.value, value);
    builder.guard = guard;
  } else {
    variable.value = value;
  }
}

void Ptx::writeList(unsigned index, ArrayRef<Register> values, PtxType type) {
  const PtxOperand &operand = (*this)[index];
  ArrayRef<PtxOperand> items = operand;
  if (operand.kind == OperandKind::List)
    items = operand.items;
  if (items.size() != values.size())
    refuse();
  for (auto [item, value] : zip(items, values))
    write(item, value, type);
}

bool Ptx::translateControl() {
  if (is("bra")) {
    ignore({"uni"});
    if ((*this)[0].kind != OperandKind::Label)
      refuse();
    builder.emit([label = frame.labels[(*this)[0].value]](Warp &warp) {
      warp.jump(label, /*hasAdvanced=*/!warp.isPolling);
    });
  } else if (is("trap")) {
    builder.emit([](Warp &warp) { warp.fail("the kernel trapped"); });
  } else if (is("exit")) {
    builder.emit([](Warp &warp) { warp.exit(); });
  } else if (is("nanosleep") || is("pmevent") || is("griddepcontrol") ||
             is("prefetch") || is("prefetchu") || is("applypriority") ||
             is("cp.async.bulk.prefetch")) {
    ignore({""});
  } else {
    return false;
  }
  return true;
}

void Ptx::translate() {
  if (statement.guard) {
    PtxOperand predicate = *statement.guard;
    bool isNegated = std::exchange(predicate.isNegated, false);
    builder.guard = Guard{read(predicate, kPredicate), !isNegated};
  }
  // Instructions that need a warp to be together wait for it in any case.
  ignore({"sync", "aligned"});
  bool isKnown =
      translateControl() || translateAccess(*this) ||
      translateFloatArithmetic(*this) || translateIntegerArithmetic(*this) ||
      translateWarpCollective(*this) || translateSynchronization(*this) ||
      translateMbarrier(*this) || translateAsyncCopy(*this) ||
      translateMatrix(*this) || translateWgmma(*this) ||
      translateTcgen05(*this) || translateLaunchControl(*this);
  if (!isKnown || understood != lowBits(words.size()))
    refuse();
  builder.guard.reset();
}

/// All ones makes a float that was never written a NaN.
static PtxFrame::Variable makeUndefined(Builder &builder, unsigned width) {
  return {builder.constant(lowBits(width)), width};
}

static PtxFrame bindOperands(Translator &translator, const CallInst &call,
                             StringRef constraints) {
  auto widthOf = [&](Type *type) {
    Widths widths = translator.getWidths(type);
    unsigned width = std::accumulate(widths.begin(), widths.end(), 0u);
    if (width > 64)
      translator.refuse("inline PTX with an operand of more than 64 bits");
    return width;
  };
  PtxFrame frame;
  InlineAsm::ConstraintInfoVector infos =
      InlineAsm::ParseConstraints(constraints);
  unsigned outputs = 0, inputs = 0;
  for (const InlineAsm::ConstraintInfo &info : infos) {
    if (info.isIndirect)
      translator.refuse("inline PTX with an operand in memory");
    if (info.Type == InlineAsm::isOutput) {
      Type *type = call.getType();
      frame.variables.push_back(makeUndefined(
          translator,
          widthOf(type->isStructTy() ? type->getStructElementType(outputs++)
                                     : type)));
    } else if (info.Type == InlineAsm::isInput) {
      const Value *input = call.getArgOperand(inputs++);
      unsigned width = widthOf(input->getType());
      Register value =
          translator.repack(translator.get(input),
                            translator.getWidths(input->getType()), {width})[0];
      // An immediate is printed as a signed number.
      if (info.Codes[0] == "n" || info.Codes[0] == "i")
        value = translator.signExtend(value, std::exchange(width, 64));
      frame.variables.push_back({value, width});
    }
  }
  for (auto [variable, info] : zip(frame.variables, infos))
    if (info.hasMatchingInput())
      variable.value = frame.variables[info.MatchingInput].value;
  return frame;
}

Registers translatePtx(Translator &translator, const CallInst &call,
                       StringRef text, StringRef constraints) {
  PtxFrame frame = bindOperands(translator, call, constraints);
  Expected<PtxText> parsed = parsePtx(text, frame.variables.size());
  if (!parsed)
    translator.refuse("this inline PTX: " + toString(parsed.takeError()));
  for (const std::string &name : parsed->declarations) {
    std::optional<PtxType> type = PtxType::parse(name);
    if (!type)
      translator.refuse("PTX with a register of type `" + name + "`");
    frame.variables.push_back(makeUndefined(translator, type->width));
  }
  for (unsigned i = 0; i < parsed->labels; ++i)
    frame.labels.push_back(translator.newLabel());
  if (parsed->labels)
    for (PtxFrame::Variable &variable : frame.variables)
      variable.value = translator.compute(std::identity(), variable.value);

  for (const PtxStatement &statement : parsed->statements) {
    if (statement.opcode.empty())
      translator.place(frame.labels[statement.operands[0].value]);
    else
      Ptx(translator, frame, statement).translate();
  }

  Registers results;
  Type *type = call.getType();
  if (!type->isVoidTy())
    for (auto [member, variable] :
         zip(type->isStructTy() ? type->subtypes() : ArrayRef(type),
             frame.variables))
      results.append(translator.repack(variable.value, {variable.width},
                                       translator.getWidths(member)));
  return results;
}

} // namespace tegula::simulator::nvidia
