// The functions of NVSHMEM that torch lets kernels call, as they work between
// peers of one machine. Each is written in PTX, so every check applies to it.
// `$0` is the result, and `nvshmem.peer` gives an address on another rank.

#include "Nvshmem.h"

#include "Ptx.h"

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

constexpr const char *kDeclarations = R"(
  .reg .b64 to, from, bytes, at, step, unit, a, b, sum;
  .reg .b32 pe, other;
  .reg .pred first, p, q;
  setp.eq.u32 first, %tid.x, 0;
  cvt.u64.u32 step, %ntid.x;
  mov.b32 $0, 0;)";

/// The block copies `bytes` from `from` to `to`, by words if it can.
constexpr const char *kCopy = R"({
  .reg .b64 stride;
  bar.sync 0;
  or.b64 a, to, from; or.b64 a, a, bytes; and.b64 a, a, 3;
  setp.ne.u64 p, a, 0;
  selp.b64 unit, 1, 4, p;
  cvt.u64.u32 at, %tid.x;
  mul.lo.u64 at, at, unit; mul.lo.u64 stride, step, unit;
again:
  setp.ge.u64 q, at, bytes; @q bra done;
  add.u64 a, from, at; @p ld.b8 b, [a]; @!p ld.b32 b, [a];
  add.u64 a, to, at; @p st.b8 [a], b; @!p st.b32 [a], b;
  add.u64 at, at, stride; bra again;
done:
  bar.sync 0; })";

/// Each rank counts arrivals, and beside them how many it expects.
constexpr const char *kBarrier = R"({
  .reg .b64 own, theirs, expected, arrived;
  bar.sync 0;
  @!first bra done;
  mov.u64 own, %nvshmem_barrier;
  mov.u32 other, 0;
tell:
  nvshmem.peer theirs, own, other;
  red.release.sys.add.u64 [theirs], 1;
  red.relaxed.sys.add.u64 [own + 8], 1;
  add.u32 other, other, 1; setp.lt.u32 q, other, %nvshmem_pes; @q bra tell;
  ld.relaxed.sys.u64 expected, [own + 8];
wait:
  ld.acquire.sys.u64 arrived, [own];
  setp.lt.u64 q, arrived, expected; @q bra wait;
done:
  bar.sync 0; })";

std::string writeSignal(StringRef guard, StringRef order, unsigned address,
                        unsigned value, unsigned operation, unsigned pe) {
  // To add is 10 in NVSHMEM's header, and 5 in torch's manual.
  return formatv(R"(
    nvshmem.peer a, ${2}, ${5};
    setp.eq.u32 q, ${4}, 5; setp.eq.or.u32 q, ${4}, 10, q;
    not.pred p, q;
    and.pred p, p, {0}; and.pred q, q, {0};
    @p st.{1}.sys.u64 [a], ${3};
    @q red.{1}.sys.add.u64 [a], ${3};)",
                 guard, order, address, value, operation, pe);
}

std::string writeWait(StringRef type) {
  constexpr StringRef kTests[] = {"eq", "ne", "gt", "le", "lt", "ge"};
  std::string text = formatv("again: ld.acquire.sys.{0} a, [$1];", type);
  for (auto [code, test] : enumerate(kTests))
    text += formatv("setp.eq.u32 p, $2, {0}; setp.{1}.and.{2} p, a, $3, p;"
                    "@p bra done;",
                    code, test, type);
  return text + "bra again; done:";
}

/// For `TYPE_OPERATION_reduce`. Empty if that is not what `name` is.
std::string writeReduction(StringRef name) {
  auto [element, operation] = name.split('_');
  if (!operation.consume_back("_reduce"))
    return "";
  std::string type = StringSwitch<std::string>(element)
                         .Case("half", "f16")
                         .Case("bfloat16", "bf16")
                         .Case("float", "f32")
                         .Case("double", "f64")
                         .Default((element.starts_with("u") ? "u" : "s") +
                                  element.split("int").second.str());
  std::optional<PtxType> parsed = PtxType::parse(type);
  if (!parsed)
    return "";
  std::string wide = parsed->isFloat() ? type : type.substr(0, 1) + "64";
  StringRef opcode = StringSwitch<StringRef>(operation)
                         .Case("sum", "add")
                         .Case("prod", parsed->isFloat() ? "mul" : "mul.lo")
                         .Default(operation);
  // All have read a chunk before any writes it, since the two arrays may be
  // one.
  return formatv(R"({0}
    mov.u64 unit, 0;
  chunk:
    cvt.u64.u32 at, %tid.x; add.u64 at, at, unit;
    setp.lt.u64 p, at, $4;
    mad.lo.u64 from, at, {1}, $3; mad.lo.u64 to, at, {1}, $2;
    @!p bra gathered;
    nvshmem.peer a, from, 0; ld.{2} sum, [a];
    mov.u32 pe, 1;
  gather:
    setp.ge.u32 q, pe, %nvshmem_pes; @q bra gathered;
    nvshmem.peer a, from, pe; ld.{2} b, [a]; {3}.{4} sum, sum, b;
    add.u32 pe, pe, 1; bra gather;
  gathered: {0}
    @p st.{2} [to], sum;
    add.u64 unit, unit, step; setp.lt.u64 q, unit, $4; @q bra chunk; {0})",
                 kBarrier, parsed->width / 8, type, opcode, wide);
}

std::string writeFunction(StringRef name) {
  std::string put =
      "mov.b64 from, $2; mov.b64 bytes, $3; nvshmem.peer to, $1, ";
  if (name == "my_pe" || name == "n_pes")
    return name == "my_pe" ? "mov.u32 $0, %nvshmem_pe;"
                           : "mov.u32 $0, %nvshmem_pes;";
  if (name == "fence" || name == "quiet")
    return "fence.sc.sys;";
  if (name == "barrier_all" || name == "sync_all")
    return kBarrier;
  if (name == "putmem_block")
    return put + "$4;" + kCopy;
  if (name == "putmem_signal_block")
    return put + "$7;" + kCopy + writeSignal("first", "release", 4, 5, 6, 7);
  if (name == "getmem_block" || name == "getmem_nbi_block")
    return formatv("mov.b64 to, $1; nvshmem.peer from, $2, $4;"
                   "mov.b64 bytes, $3; {0}",
                   kCopy);
  if (name == "signal_op")
    return writeSignal("1", "relaxed", 1, 2, 3, 4);
  if (name == "int_wait_until" || name == "signal_wait_until")
    return writeWait(name == "int_wait_until" ? "s32" : "u64");
  if (name == "broadcastmem_block")
    return formatv("{0} mov.b64 to, $2; nvshmem.peer from, $3, $5;"
                   "mov.b64 bytes, $4; {1} {0}",
                   kBarrier, kCopy);
  if (name == "alltoallmem_block")
    return formatv(R"({0}
      mov.b64 to, $2; mov.b64 bytes, $4; mov.u32 pe, 0;
      cvt.u64.u32 sum, %nvshmem_pe; mad.lo.u64 sum, sum, bytes, $3;
    next:
      nvshmem.peer from, sum, pe; {1}
      add.u64 to, to, bytes; add.u32 pe, pe, 1;
      setp.lt.u32 q, pe, %nvshmem_pes; @q bra next; {0})",
                   kBarrier, kCopy);
  return writeReduction(name);
}

} // namespace

Registers translateNvshmem(Translator &translator, const CallInst &call) {
  StringRef symbol = call.getCalledOperand()->getName();
  StringRef name = symbol.split('_').second;
  std::string text = writeFunction(name), constraints = "=r";
  if (text.empty() || call.getType()->isVoidTy())
    translator.refuse("a call to `" + symbol + "`");
  if (name.starts_with("broadcast") || name.starts_with("alltoall") ||
      name.ends_with("reduce"))
    translator.emit(
        [team = translator.getScalar(call.getArgOperand(0))](Warp &warp) {
          if (warp.uniform(team))
            warp.fail("the simulator has only NVSHMEM's team 0, of all ranks");
        });
  for (unsigned i = 0; i < call.arg_size(); ++i)
    constraints += ",r";
  return translatePtx(translator, call, kDeclarations + text, constraints);
}

} // namespace tegula::simulator::nvidia
