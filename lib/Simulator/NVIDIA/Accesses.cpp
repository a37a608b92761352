// Loads, stores, atomics and conversions of addresses.

#include "Ptx.h"

using namespace llvm;

namespace tegula::simulator::nvidia {

Region getRegion(Ptx &ptx) {
  if (ptx.find("shared"))
    return Region::Shared;
  if (ptx.has("local"))
    return Region::Local;
  if (ptx.has("const") || ptx.has("param"))
    return Region::Data;
  ptx.ignore({"global"});
  return Region::Host;
}

static Ordering getOrdering(Ptx &ptx, bool isAtomic) {
  using Atomicity = Access::Atomicity;
  bool both = ptx.has("acq_rel");
  Ordering ordering{.acquires = ptx.has("acquire") || both,
                    .releases = ptx.has("release") || both};
  isAtomic |= ptx.choose({"relaxed", "volatile"}) || ordering.acquires ||
              ordering.releases;
  ptx.ignore({"weak", "gpu"});
  if (isAtomic)
    ordering.atomicity = ptx.choose({"cta", "cluster"})    ? Atomicity::Block
                         : ptx.choose({"sys", "volatile"}) ? Atomicity::System
                                                           : Atomicity::Device;
  return ordering;
}

static unsigned getVectorLength(Ptx &ptx) {
  std::optional<unsigned> choice = ptx.choose({"v2", "v4", "v8"});
  return choice ? 2 << *choice : 1;
}

static MemoryOperand getMemory(Ptx &ptx, unsigned index, bool isAtomic) {
  ptx.ignore({"L1::", "L2::"});
  ptx.choose({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  unsigned bytes = ptx.getType().width / 8;
  return {ptx.readAddress(index, getRegion(ptx)), bytes,
          bytes * getVectorLength(ptx), getOrdering(ptx, isAtomic)};
}

AtomicFunction getAtomicOperation(Ptx &ptx) {
  using Op = AtomicRMWInst::BinOp;
  struct Row {
    const char *name;
    Op onUnsigned, onSigned = onUnsigned, onFloats = onUnsigned;
  };
  static constexpr Row kRows[] = {
      {"add", Op::Add, Op::Add, Op::FAdd},
      {"min", Op::UMin, Op::Min, Op::FMin},
      {"max", Op::UMax, Op::Max, Op::FMax},
      {"and", Op::And},
      {"or", Op::Or},
      {"xor", Op::Xor},
      {"exch", Op::Xchg},
      {"inc", Op::UIncWrap},
      {"dec", Op::UDecWrap},
  };
  PtxType type = ptx.getType();
  ptx.ignore({"noftz"});
  for (const Row &row : kRows)
    if (ptx.has(row.name))
      return getAtomicFunction(type.isFloat()    ? row.onFloats
                               : type.isSigned() ? row.onSigned
                                                 : row.onUnsigned,
                               type.elementWidth, type.format);
  ptx.refuse();
}

/// Gives the old values. The operands start at `first`, after the address.
static Registers translateAtomic(Ptx &ptx, MemoryOperand memory,
                                 unsigned first) {
  Builder &builder = ptx.builder;
  PtxType type = ptx.getType();
  if (ptx.has("cas"))
    return {builder.update(
        memory,
        [](uint64_t old, uint64_t a, uint64_t b) { return old == a ? b : old; },
        ptx.read(first, type), ptx.read(first + 1, type))};
  Registers operands = ptx.readList(first, type);
  Widths words(operands.size(), type.width);
  Widths elements(operands.size() * type.getElements().size(),
                  type.elementWidth);
  memory.elementBytes = type.elementWidth / 8;
  return builder.repack(
      builder.updateEach(memory, getAtomicOperation(ptx),
                         builder.repack(operands, words, elements)),
      elements, words);
}

/// Emits `access` once, in a loop over the copies behind a multicast address.
/// It gets the operand for one copy, and whether that is the first.
static void forEachCopy(Builder &builder, MemoryOperand memory,
                        function_ref<void(MemoryOperand, Register)> access) {
  Register multicast = memory.address;
  Register number = builder.compute(std::identity(), builder.constant(0));
  auto findCopy = [=](Warp &warp, unsigned lane) {
    return findMulticastCopy(warp, lane, warp[multicast][lane],
                             warp[number][lane]);
  };
  Label again = builder.newLabel();
  builder.place(again);
  memory.address = builder.computeWith(findCopy);
  access(memory, builder.compute(std::logical_not(), number));
  builder.assign(number, [](uint64_t n) { return n + 1; }, number);
  builder.emit([=](Warp &warp) {
    warp.isPolling = false;
    if (findCopy(warp, warp.firstLane()))
      warp.jump(again, /*hasAdvanced=*/false);
  });
}

/// Reduces in the precision of the elements, or with `.acc::f32` in that.
static void translateMulticastLoad(Ptx &ptx) {
  Builder &builder = ptx.builder;
  PtxType type = ptx.getType();
  MemoryOperand memory = getMemory(ptx, 1, /*isAtomic=*/false);
  memory.elementBytes = type.elementWidth / 8;
  unsigned words = getVectorLength(ptx);
  Registers totals = builder.newRegisters(words * type.getElements().size());
  bool widens = ptx.has("acc::f32");
  AtomicFunction combine =
      widens ? getAtomicFunction(AtomicRMWInst::FAdd, 32, kF32)
             : getAtomicOperation(ptx);
  if (widens && !ptx.has("add"))
    ptx.refuse();
  forEachCopy(builder, memory, [&](MemoryOperand copy, Register isFirst) {
    for (auto [total, value] : zip(totals, builder.load(copy, totals.size())))
      builder.assign(
          total,
          [=](uint64_t starts, uint64_t old, uint64_t next) {
            next = widens ? kF32.encode(type.format.decode(next)) : next;
            return starts ? next : combine(old, next, next);
          },
          isFirst, total, value);
  });
  for (Register &total : totals)
    total = builder.compute(
        [=](uint64_t a) {
          return widens ? type.format.encode(kF32.decode(a))
                        : a & lowBits(type.elementWidth);
        },
        total);
  ptx.writeList(0,
                builder.repack(totals, Widths(totals.size(), type.elementWidth),
                               Widths(words, type.width)),
                type);
}

static void translateMulticastUpdate(Ptx &ptx, bool reduces) {
  forEachCopy(ptx.builder, getMemory(ptx, 0, reduces),
              [&](MemoryOperand copy, Register) {
                if (reduces)
                  translateAtomic(ptx, copy, 1);
                else
                  ptx.builder.store(copy, ptx.readList(1, ptx.getType()));
              });
}

static void translateAddressConversion(Ptx &ptx) {
  PtxType type = ptx.getType();
  Region region = getRegion(ptx);
  Register address = ptx.read(1, type);
  if (region != Region::Host)
    address = ptx.has("to") ? ptx.builder.truncate(address, 32)
                            : ptx.builder.toAddress(region, address);
  ptx.ignore({"to"});
  ptx.write(0, address, kB64);
}

bool translateAccess(Ptx &ptx) {
  Builder &builder = ptx.builder;
  if (ptx.is("ld") && ptx.has("b128")) {
    MemoryOperand memory = {ptx.readAddress(1, getRegion(ptx)), 8, 16};
    ptx.writeList(0, builder.load(memory, 2), kB64);
  } else if (ptx.is("ld") || ptx.is("ldu")) {
    ptx.ignore({"nc"});
    ptx.writeList(0,
                  builder.load(getMemory(ptx, 1, false), getVectorLength(ptx)),
                  ptx.getType());
  } else if (ptx.is("st") && !ptx.is("st.async")) {
    Registers values = ptx.readList(1, ptx.getType());
    if (values.size() != getVectorLength(ptx))
      ptx.refuse();
    builder.store(getMemory(ptx, 0, false), values);
  } else if (ptx.is("atom")) {
    ptx.writeList(0, translateAtomic(ptx, getMemory(ptx, 1, true), 2),
                  ptx.getType());
  } else if (ptx.is("red")) {
    translateAtomic(ptx, getMemory(ptx, 0, true), 1);
  } else if (ptx.is("multimem.ld_reduce")) {
    translateMulticastLoad(ptx);
  } else if (ptx.is("multimem.st") || ptx.is("multimem.red")) {
    translateMulticastUpdate(ptx, ptx.is("multimem.red"));
  } else if (ptx.is("nvshmem.peer")) {
    ptx.write(
        0,
        builder.computeWith([address = ptx.read(1, kB64),
                             rank = ptx.read(2)](Warp &warp, unsigned lane) {
          return findPeerCopy(warp, lane, warp[address][lane],
                              warp[rank][lane]);
        }),
        kB64);
  } else if (ptx.is("createpolicy")) {
    ptx.ignore({""});
    ptx.write(0, builder.constant(0), kB64);
  } else if (ptx.is("cvta")) {
    translateAddressConversion(ptx);
  } else if (ptx.is("mapa")) {
    ptx.ignore({"shared::cluster"});
    ptx.write(
        0,
        builder.compute([](uint64_t address,
                           uint8_t rank) { return withRank(address, rank); },
                        ptx.read(1, ptx.getType()), ptx.read(2)),
        ptx.getType());
  } else {
    return false;
  }
  return true;
}

} // namespace tegula::simulator::nvidia
