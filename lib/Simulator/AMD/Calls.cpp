// The calls in an AMDGPU module: indices, printing, and which family takes
// the rest.

#include "Amd.h"
#include "Intrinsics.h"
#include "Print.h"

using namespace llvm;

namespace tegula::simulator::amd {
namespace {

/// Code object version 5 starts the hidden arguments with these.
struct HiddenArguments {
  uint32_t blockCounts[3];
  uint16_t blockSizes[3];
  uint16_t remainders[3];
};

std::optional<Registers> translateIndex(const Call &call) {
  auto [base, suffix] = call.name.rsplit('.');
  size_t axis = StringRef("xyz").find(suffix);
  auto compute = [&](auto function) {
    return Registers{call.translator.computeWith(function)};
  };
  if (base == "workitem.id")
    return compute([=](Warp &warp, unsigned lane) {
      return axis ? 0 : warp.threadOf(lane);
    });
  if (base == "workgroup.id")
    return compute([=](Warp &warp, unsigned) { return warp.block.id[axis]; });
  if (call.name == "implicitarg.ptr")
    return compute(
        [](Warp &warp, unsigned) { return warp.launch.parameters.back(); });
  if (base == "mbcnt")
    return compute(
        [mask = call[0], start = call[1],
         shift = suffix == "hi" ? 32 : 0](Warp &warp, unsigned lane) {
          return uint32_t(warp[start][lane] +
                          popcount(warp[mask][lane] << shift & lowBits(lane)));
        });
  return std::nullopt;
}

/// What each lane has told ockl's `printf` so far.
struct Messages : Unit {
  struct Message {
    bool isError;
    std::string format;
    std::vector<uint64_t> arguments;
  };
  std::array<Message, kMaxLanes> ofLane;
};

void deliver(Warp &warp, unsigned lane, const Messages::Message &message) {
  // A failed assertion starts with its position, which an error has anyway.
  if (size_t start = message.format.find("assertion failed");
      message.isError && start != std::string::npos)
    warp.fail(lane,
              StringRef(formatText(warp, lane, message.format.substr(start),
                                   [](unsigned) { return 0; }))
                  .rtrim()
                  .str());
  size_t next = 0;
  print(warp, lane, message.format, [&](unsigned) {
    if (next == message.arguments.size())
      warp.fail(lane, "`printf` has too few arguments");
    return message.arguments[next++];
  });
}

Registers translatePrintf(Translator &translator, const CallInst &call,
                          StringRef name) {
  Registers in;
  for (const Value *argument : call.args())
    in.push_back(translator.getScalar(argument));
  translator.program.isOrderSensitive = true;
  bool begins = name.ends_with("begin"), isText = name.ends_with("string_n");
  if (!begins && in.size() != (isText ? 4 : 10))
    translator.refuse("this call to `" + name + "`");
  return {translator.computeWith([=](Warp &warp, unsigned lane) {
    Messages::Message &message = warp.get<Messages>().ofLane[lane];
    if (begins)
      message = {.isError = name.contains("stderr")};
    else if (isText)
      message.format = readString(warp, lane, warp[in[1]][lane]);
    else
      for (Register part :
           ArrayRef(in).slice(2, 7).take_front(warp[in[1]][lane]))
        message.arguments.push_back(warp[part][lane]);
    if (!begins && warp[in.back()][lane])
      deliver(warp, lane, message);
    return 0;
  })};
}

class Amd : public Vendor {
public:
  explicit Amd(StringRef name) {
    chip.generation = name.starts_with("gfx9")    ? 9
                      : name.starts_with("gfx11") ? 11
                                                  : 12;
    chip.lanes = chip.generation == 9 ? 64 : 32;
    chip.isCdna4 = name == "gfx950";
    chip.fp8 = name == "gfx942" ? kE4M3Fnuz : kE4M3;
    chip.bf8 = name == "gfx942" ? kE5M2Fnuz : kE5M2;
  }

  unsigned getLanes() const override { return chip.lanes; }

  bool emulates(const Function &function) const override {
    return function.getName().starts_with("__ockl_") &&
           function.getName().contains("printf");
  }

  void prepareLaunch(Launch &launch) const override {
    HiddenArguments hidden{.blockSizes = {uint16_t(launch.plan.threads), 1, 1}};
    copy(launch.grid, hidden.blockCounts);
    launch.addParameter(
        std::bit_cast<std::array<std::byte, sizeof(hidden)>>(hidden));
  }

  Registers translateCall(Translator &translator,
                          const CallInst &instruction) override {
    if (instruction.isInlineAsm())
      translator.refuse("inline assembly for AMD's GPUs");
    StringRef name = instruction.getCalledOperand()->getName();
    if (Function *callee = instruction.getCalledFunction();
        callee && emulates(*callee))
      return translatePrintf(translator, instruction, name);
    if (Intrinsic::ID id = instruction.getIntrinsicID())
      name = Intrinsic::getBaseName(id);
    if (name == "llvm.readcyclecounter" || name == "llvm.readsteadycounter")
      return {translator.computeWith(
          [](Warp &warp, unsigned) { return ++warp.launch.ticks; })};
    if (!name.consume_front("llvm.amdgcn."))
      translator.refuse("a call to `" + name + "`");
    Call call{translator, instruction, chip, name};
    for (auto family :
         {translateIndex, translateSynchronization, translateAccess,
          translateCrossLane, translateMatrix, translateArithmetic})
      if (std::optional<Registers> results = family(call))
        return *results;
    call.refuse();
  }

private:
  ChipTraits chip;
};

} // namespace

std::unique_ptr<Vendor> createVendor(StringRef chip) {
  return std::make_unique<Amd>(chip);
}

} // namespace tegula::simulator::amd
