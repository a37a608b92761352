// The calls in an NVPTX module: inline PTX, intrinsics and system calls.

#include "Nvidia.h"
#include "Nvshmem.h"
#include "Print.h"
#include "Ptx.h"
#include "TensorMap.h"
#include "WgmmaRegisters.h"

#include "llvm/Support/Regex.h"

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

struct Respelling {
  const char *pattern;
  const char *replacement;
};

/// Each applies in turn to an intrinsic's name, after `llvm.nvvm.`. If the
/// outcome names no operands, it takes the results and then the arguments.
constexpr Respelling kRespellings[] = {
    // Types.
    {"\\.p[0-9]+$", ""},
    {"\\.f$", ".f32"},
    {"\\.d$", ".f64"},
    {"\\.(u)?(s|i|ll)$", ".<\\1\\2>"},
    {"\\.v2(b?f16)$", ".\\1x2"},
    {"\\.nan(\\.|$)", ".NaN\\1"},
    // Conversions.
    {"^lohi\\.i2d$", "mov.b64 $0, {$1, $2};"},
    {"^d2i\\.lo$", "mov.b64 {$0, _}, $1;"},
    {"^d2i\\.hi$", "mov.b64 {_, $0}, $1;"},
    {"^([fd])2(u?(i|ll))\\.(r.)(.*)", "cvt.\\4i\\5.<\\2>.<\\1>"},
    {"^(u?(i|ll)|f|d)2([fdh])\\.(.*)", "cvt.\\4.<\\3>.<\\1>"},
    {"^ff?2(b?f16(x2)?|tf32)\\.(.*)", "cvt.\\3.\\1.f32"},
    {"^ff\\.to\\.(e.m.x2)\\.(.*)", "cvt.\\2.satfinite.\\1.f32"},
    {"^f16x2\\.to\\.(e.m.x2)\\.(.*)", "cvt.\\2.satfinite.\\1.f16x2"},
    {"^(e.m.x2)\\.to\\.f16x2\\.(.*)", "cvt.\\2.f16x2.\\1"},
    {"^floor(.*)(\\.f..)$", "cvt.rmi\\1\\2\\2"},
    {"^ceil(.*)(\\.f..)$", "cvt.rpi\\1\\2\\2"},
    {"^trunc(.*)(\\.f..)$", "cvt.rzi\\1\\2\\2"},
    {"^round(.*)(\\.f..)$", "cvt.rni\\1\\2\\2"},
    {"^saturate(.*)(\\.f..)$", "cvt.sat\\1\\2\\2"},
    // Arithmetic.
    {"^f(abs|min|max)\\.", "\\1."},
    {"^mulhi", "mul.hi"},
    {"^mul24", "mul24.lo"},
    {"^div\\.full.*", "\\0.f32"},
    {"^prmt$", "prmt.b32"},
    // Warps and barriers.
    {"^read\\.ptx\\.sreg\\.(clock64|globaltimer)$", "mov.u64 $0, %\\1;"},
    {"^read\\.ptx\\.sreg\\.(cluster|lanemask)\\.(.*)", "mov.u32 $0, %\\1_\\2;"},
    {"^read\\.ptx\\.sreg\\.(.*)", "mov.u32 $0, %\\1;"},
    {"^(shfl\\.sync\\..*)\\..32$", "\\1.b32 $0, $2, $3, $4, $1;"},
    {"^(shfl\\.sync\\..*)\\..32p$", "\\1.b32 $0|$1, $3, $4, $5, $2;"},
    {"^vote\\.(.*)\\.sync$", "vote.sync.\\1 $0, $2, $1;"},
    {"^redux\\.sync\\.u(...)$", "redux.sync.\\1.u32"},
    {"^redux\\.sync\\.f(min|max)(.*)", "redux.sync.\\1\\2.f32"},
    {"^redux\\.sync\\.[a-z]+$", "\\0.s32"},
    {"^match\\.any\\.sync\\.i(..)$", "match.any.sync.b\\1 $0, $2, $1;"},
    {"^elect\\.sync$", "elect.sync $0|$1, $2;"},
    {"^(barrier\\.cta.*)\\.(all|count)$", "\\1"},
    {"^(fence\\.proxy\\.async\\.shared)_", "\\1::"},
    {"^fence\\.mbarrier_init.*", "fence.mbarrier_init.release.cluster"},
    {"^(mapa|getctarank)\\.shared\\.cluster$", "\\1.shared::cluster.u32"},
    {"^mapa$", "mapa.u64"},
    // Copies and matrices.
    {"\\.(commit|wait)[._](group|all)", ".\\1_\\2"},
    {"^tcgen05\\.wait\\.", "tcgen05.wait::"},
    {"^(wgmma.*)\\.sync\\.aligned$", "\\1"},
    {"^(cp\\.async\\.c.\\..*)\\.([0-9]+)$", "\\1 [$0], [$1], \\2;"},
    {"^(cp\\.async\\.c.\\..*)\\.([0-9]+)\\.s$", "\\1 [$0], [$1], \\2, $2;"},
    {"^cp\\.async\\.mbarrier.*", "\\0 [$0];"},
    {"^(ldmatrix.*\\.x1.*)", "\\1.shared {$0}, [$1];"},
    {"^(ldmatrix.*\\.x2.*)", "\\1.shared {$0, $1}, [$2];"},
    {"^(ldmatrix.*\\.x4.*)", "\\1.shared {$0, $1, $2, $3}, [$4];"},
    {"^(stmatrix.*\\.x1.*)", "\\1.shared [$0], {$1};"},
    {"^(stmatrix.*\\.x2.*)", "\\1.shared [$0], {$1, $2};"},
    {"^(stmatrix.*\\.x4.*)", "\\1.shared [$0], {$1, $2, $3, $4};"},
    // C's names for types.
    {"<h>", "f16"},
    {"<f>", "f32"},
    {"<d>", "f64"},
    {"<s>", "s16"},
    {"<us>", "u16"},
    {"<i>", "s32"},
    {"<ui>", "u32"},
    {"<ll>", "s64"},
    {"<ull>", "u64"},
};

std::string respell(StringRef intrinsic) {
  static const auto patterns =
      map_to_vector<0>(kRespellings, [](const Respelling &respelling) {
        return Regex(respelling.pattern);
      });
  std::string text = intrinsic.str();
  for (auto [pattern, respelling] : zip(patterns, kRespellings))
    text = pattern.sub(respelling.replacement, text);
  return text;
}

Registers translatePrintf(Translator &translator, const CallInst &call) {
  translator.program.isOrderSensitive = true;
  translator.emit(
      [format = translator.getAddress(call.getArgOperand(0)),
       arguments = translator.getAddress(call.getArgOperand(1))](Warp &warp) {
        for (unsigned lane : warp.lanes()) {
          // Each argument lies at its natural alignment.
          uint64_t next = warp[arguments][lane];
          print(warp, lane, readString(warp, lane, warp[format][lane]),
                [&](unsigned bytes) {
                  next = alignTo(next, bytes) + bytes;
                  return readBytes(warp, lane, next - bytes, bytes);
                });
        }
      });
  return {translator.constant(0)};
}

Registers translateAssertFail(Translator &translator, const CallInst &call) {
  translator.emit(
      [message = translator.getAddress(call.getArgOperand(0))](Warp &warp) {
        warp.fail("assertion failed: " +
                  readString(warp, warp.firstLane(), warp.uniform(message)));
      });
  return {};
}

/// Calls `visit` with the offset and size of each parameter; gives their end.
uint64_t layOutParameters(const Function &kernel,
                          function_ref<void(uint64_t, unsigned)> visit) {
  uint64_t end = 0;
  for (Type *type : kernel.getFunctionType()->params()) {
    unsigned bytes = kernel.getDataLayout().getTypeStoreSize(type);
    end = alignTo(end, bytes) + bytes;
    visit(end - bytes, bytes);
  }
  return end;
}

Registers translateGetParameterBuffer(Translator &translator,
                                      const CallInst &call,
                                      const Function &child) {
  Registers operands;
  for (const Value *operand : drop_begin(call.args()))
    operands.append(translator.get(operand));
  uint64_t bytes = layOutParameters(child, [](uint64_t, unsigned) {});
  return {translator.computeWith([=, &child](Warp &warp, unsigned lane) {
    auto get = [&](unsigned i) { return uint32_t(warp[operands[i]][lane]); };
    std::vector<std::byte> &data = warp.launch.data;
    uint64_t offset = alignTo(data.size() + 1, 64);
    data.resize(offset + bytes);
    uint64_t address = makeAddress(Region::Data, offset);
    warp.launch.announced[address] = {
        &child, {get(0), get(1), get(2)}, get(3) * get(4) * get(5), get(6)};
    return address;
  })};
}

Registers translateLaunchDevice(Translator &translator, const CallInst &call) {
  constexpr uint64_t kTailStream = 3, kMaxWaiting = 2048;
  translator.program.isOrderSensitive = true;
  Register buffer = translator.getAddress(call.getArgOperand(0));
  Register stream = translator.getScalar(call.getArgOperand(1));
  return {translator.computeWith([=](Warp &warp, unsigned lane) -> uint64_t {
    Launch &launch = warp.launch;
    uint64_t address = warp[buffer][lane];
    ChildGrid child = launch.announced.lookup(address);
    if (!launch.announced.erase(address) || warp[stream][lane] != kTailStream)
      warp.fail(lane, "only a tail launch from a fresh buffer is simulated");
    auto [x, y, z] = child.extents;
    if (!x || !y || !z || x > INT32_MAX || std::max(y, z) > UINT16_MAX ||
        launch.waiting + launch.children.size() == kMaxWaiting)
      return 1;
    layOutParameters(*child.kernel, [&](uint64_t offset, unsigned bytes) {
      child.parameters.push_back(
          readBytes(warp, lane, address + offset, bytes));
    });
    launch.children.push_back(std::move(child));
    return 0;
  })};
}

class Nvidia : public Vendor {
public:
  unsigned getLanes() const override { return kLanes; }
  bool emulates(const Function &function) const override {
    return function.getName().starts_with(kNvshmemPrefix);
  }
  void prepare(Function &kernel) const override { checkWgmmaRegisters(kernel); }
  void prepareLaunch(Launch &launch) const override { addTensorMaps(launch); }

  Registers translateCall(Translator &translator,
                          const CallInst &call) override {
    if (auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand()))
      return translatePtx(translator, call, assembly->getAsmString(),
                          assembly->getConstraintString());
    StringRef name = call.getCalledOperand()->getName();
    if (name == "vprintf" && call.arg_size() == 2)
      return translatePrintf(translator, call);
    if (name == "__assertfail" && !call.arg_empty())
      return translateAssertFail(translator, call);
    if (name == "__cudaCDP2GetParameterBufferV2" && call.arg_size() == 4)
      if (auto *child = dyn_cast<Function>(call.getArgOperand(0)))
        return translateGetParameterBuffer(translator, call, *child);
    if (name == "__cudaCDP2LaunchDeviceV2" && call.arg_size() == 2)
      return translateLaunchDevice(translator, call);
    if (name.starts_with(kNvshmemPrefix))
      return translateNvshmem(translator, call);
    if (!name.consume_front("llvm.nvvm."))
      translator.refuse("a call to `" + name + "`");
    return translateIntrinsic(translator, call, name);
  }

private:
  Registers translateIntrinsic(Translator &translator, const CallInst &call,
                               StringRef name) {
    Type *type = call.getType();
    unsigned results =
        type->isStructTy() ? type->getStructNumElements() : !type->isVoidTy();
    SmallVector<std::string> operands, constraints;
    for (unsigned i = 0; i < results + call.arg_size(); ++i) {
      operands.push_back("$" + utostr(i));
      constraints.push_back(i < results ? "=r" : "r");
    }
    std::string &text = spellings[name];
    if (text.empty()) {
      text = respell(name);
      if (text.back() != ';')
        text += " " + join(operands, ", ") + ";";
    }
    return translatePtx(translator, call, text, join(constraints, ","));
  }

  StringMap<std::string> spellings;
};

} // namespace

std::unique_ptr<Vendor> createVendor() { return std::make_unique<Nvidia>(); }

} // namespace tegula::simulator::nvidia
