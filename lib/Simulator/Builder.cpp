#include "Builder.h"

#include "Nans.h"

using namespace llvm;
using namespace tegula::simulator;

void Builder::startSite(const Instruction &instruction) {
  release(scratch);
  scratch.clear();
  program.sites.push_back({&instruction});
}

void Builder::refuse(const Twine &what) const {
  throw Fault{describeAt(program.sites.back().instruction, "error",
                         ("the simulator cannot run " + what).str())};
}

Register Builder::newRegister() {
  if (freeRegisters.empty()) {
    freeRegisters.push_back(Register(program.registers++));
    useCounts.push_back(0);
  }
  Register reg = scratch.emplace_back(freeRegisters.back());
  freeRegisters.pop_back();
  retain(reg);
  return reg;
}

Registers Builder::newRegisters(size_t count) {
  Registers registers(count);
  for (Register &reg : registers)
    reg = newRegister();
  return registers;
}

void Builder::retain(ArrayRef<Register> registers) {
  for (Register reg : registers)
    ++useCounts[size_t(reg)];
}

void Builder::release(ArrayRef<Register> registers) {
  for (Register reg : registers)
    if (--useCounts[size_t(reg)] == 0)
      freeRegisters.push_back(reg);
}

Register Builder::constant(uint64_t value) {
  auto [entry, isNew] =
      constants.try_emplace(value, Register(program.registers));
  if (isNew) {
    ++program.registers;
    useCounts.push_back(1);
    program.constants.emplace_back(entry->second, value);
    constantValues[entry->second] = value;
  }
  return entry->second;
}

std::optional<uint64_t> Builder::getConstant(Register reg) const {
  auto entry = constantValues.find(reg);
  if (entry == constantValues.end())
    return std::nullopt;
  return entry->second;
}

Label Builder::newLabel() {
  program.labels.push_back(0);
  return Label(program.labels.size() - 1);
}

void Builder::place(Label label) {
  program.labels[size_t(label)] = program.steps.size();
}

void Builder::emit(std::function<void(Warp &)> run) {
  program.steps.push_back(
      {std::move(run), SiteId(program.sites.size() - 1), guard});
}

void Builder::converge(std::optional<Register> members) {
  program.sites.back().crossesLanes = true;
  emit([=](Warp &warp) {
    LaneMask mask = members ? 0 : warp.allLanes;
    if (members)
      for (unsigned lane : warp.lanes())
        mask |= warp[*members][lane];
    warp.converge(mask);
  });
}

void Builder::convergeWholeWarp() {
  converge();
  emit([](Warp &warp) {
    if (warp.active != warp.allLanes)
      warp.fail("all threads of a warp must run a matrix instruction together");
  });
}

Register
Builder::computeWith(std::function<uint64_t(Warp &, unsigned)> function) {
  Register result = newRegister();
  emit([=](Warp &warp) {
    for (unsigned lane : warp.lanes())
      warp[result][lane] = function(warp, lane);
  });
  return result;
}

Register Builder::computeFloat(FloatOperation operation,
                               ArrayRef<Register> operands) {
  auto at = [&](size_t i) {
    return operands[std::min(i, operands.size() - 1)];
  };
  return traceNans(compute(operation, at(0), at(1), at(2)), operation.format,
                   Registers(operands), operation.format);
}

Register Builder::traceNans(Register result, FloatFormat format,
                            Registers operands, FloatFormat operandFormat) {
  emit([=](Warp &warp) {
    for (unsigned lane : warp.lanes()) {
      auto values = map_to_vector<4>(
          operands, [&](Register operand) { return warp[operand][lane]; });
      warp[result][lane] = traceNan(warp, lane, warp[result][lane], format,
                                    values, operandFormat);
    }
  });
  program.steps.back().tracesNans = true;
  return result;
}

Register Builder::truncate(Register value, unsigned width) {
  uint64_t mask = lowBits(width);
  if (std::optional<uint64_t> known = getConstant(value))
    return constant(*known & mask);
  return compute([=](uint64_t a) { return a & mask; }, value);
}

Register Builder::signExtend(Register value, unsigned from, unsigned to) {
  auto extend = [from, mask = lowBits(to)](uint64_t a) {
    return SignExtend64(a, from) & mask;
  };
  if (std::optional<uint64_t> known = getConstant(value))
    return constant(extend(*known));
  return compute(extend, value);
}

Register Builder::select(Register condition, Register ifTrue,
                         Register ifFalse) {
  return compute([](uint64_t c, uint64_t a, uint64_t b) { return c ? a : b; },
                 condition, ifTrue, ifFalse);
}

Registers Builder::repack(ArrayRef<Register> pieces, const Widths &from,
                          const Widths &to) {
  Registers results;
  unsigned piece = 0, used = 0;
  for (unsigned width : to) {
    Register result = constant(0);
    for (unsigned filled = 0; filled < width && piece < pieces.size();) {
      unsigned taken = std::min(width - filled, from[piece] - used);
      if (!filled && taken == from[piece])
        result = pieces[piece];
      else
        result = compute(
            [=, mask = lowBits(taken)](uint64_t low, uint64_t source) {
              return low | (source >> used & mask) << filled;
            },
            result, pieces[piece]);
      filled += taken;
      used += taken;
      if (used == from[piece]) {
        ++piece;
        used = 0;
      }
    }
    results.push_back(result);
  }
  return results;
}

Register Builder::toAddress(Region region, Register offset) {
  if (region == Region::Host)
    return offset;
  return compute([=](uint64_t a) { return makeAddress(region, uint32_t(a)); },
                 offset);
}

/// Calls `visit` with a zero of the unsigned type that has `bytes`.
template <typename Visit>
static void withElement(unsigned bytes, Visit visit) {
  switch (bytes) {
  case 1:
    return visit(uint8_t());
  case 2:
    return visit(uint16_t());
  case 4:
    return visit(uint32_t());
  default:
    return visit(uint64_t());
  }
}

Registers Builder::load(MemoryOperand memory, unsigned elements) {
  noteOrdering(memory.ordering);
  Registers results = newRegisters(elements);
  withElement(memory.elementBytes, [&]<typename Element>(Element) {
    emit([=](Warp &warp) {
      SmallVector<Element, 16> buffer(elements);
      for (unsigned lane : warp.lanes()) {
        Place place =
            locate(warp, lane, warp[memory.address][lane],
                   buffer.size_in_bytes(), memory.alignment, Intent::Read);
        tegula::simulator::load(warp, lane, place, buffer.data(),
                                memory.ordering);
        for (unsigned i = 0; i < elements; ++i)
          warp[results[i]][lane] = buffer[i];
      }
    });
  });
  return results;
}

void Builder::store(MemoryOperand memory, Registers values) {
  noteOrdering(memory.ordering);
  withElement(memory.elementBytes, [&]<typename Element>(Element) {
    emit([=](Warp &warp) {
      SmallVector<Element, 16> buffer(values.size());
      for (unsigned lane : warp.lanes()) {
        for (unsigned i = 0; i < values.size(); ++i)
          buffer[i] = warp[values[i]][lane];
        Place place =
            locate(warp, lane, warp[memory.address][lane],
                   buffer.size_in_bytes(), memory.alignment, Intent::Write);
        tegula::simulator::store(warp, lane, place, buffer.data(),
                                 memory.ordering);
      }
    });
  });
}

Register Builder::update(MemoryOperand memory, AtomicFunction function,
                         Register first, Register second) {
  noteOrdering(memory.ordering);
  return computeWith([=](Warp &warp, unsigned lane) {
    Place place = locate(warp, lane, warp[memory.address][lane],
                         memory.elementBytes, memory.alignment, Intent::Write);
    if (warp.launch.options.checkNans)
      refuseStoredNans(warp, lane, place, &warp[second][lane]);
    return tegula::simulator::update(
        warp, lane, place, memory.ordering, [&](uint64_t old) {
          return function(old, warp[first][lane], warp[second][lane]);
        });
  });
}

Registers Builder::updateEach(MemoryOperand memory,
                              const AtomicFunction &function,
                              ArrayRef<Register> operands) {
  Registers results;
  for (Register operand : operands) {
    if (!results.empty()) {
      memory.address =
          compute(std::plus(), memory.address, constant(memory.elementBytes));
      memory.alignment = memory.elementBytes;
    }
    results.push_back(update(memory, function, operand, operand));
  }
  return results;
}
