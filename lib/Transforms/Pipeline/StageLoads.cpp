// Sends the loads of loops that multiply through channels in shared memory: a
// load becomes a copy in a `fill`, and a `read` after a `wait`. Where the chip
// and the kernel allow it, the channels are to be filled by a role of their
// own; otherwise each loop has one channel, which it fills itself.
//
// No load is staged that could not run before the writes that precede it.
// A load that pins its layout passes through shared memory even if not staged.

#include "Loops.h"
#include "Slots.h"

#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/Passes.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::pipeline;

/// A producer and its consumers must fit a block, with registers to spare.
constexpr unsigned kMaxConsumerWarps = 16;
/// A quarter of a multiprocessor's registers.
constexpr int64_t kSmallSumBytes = 64 << 10;
constexpr StringLiteral kNoProducer =
    "this loop's loads get neither the copy engine nor warps of their own";

namespace {
class Stager {
public:
  Stager(func::FuncOp kernel, Settings &settings);

  bool stageForProducer();
  void stageInLoops();

private:
  bool isPipelined(Operation *op);
  bool servesPipelinedLoop(tile::LoadOp load);
  Proof mayRunApart(const Slice &producer, ArrayRef<StagedLoad> staged);
  bool displacesBlock(ArrayRef<StagedLoad> staged);
  Value getSharedChannel(const Group &group);

  func::FuncOp kernel;
  Settings &settings;
  SmallVector<scf::ForOp> loops;
  struct UsedChannel {
    Value channel;
    SmallVector<bool> windows;
    Operation *lastLoop;
  };
  SmallVector<UsedChannel> channels;
};
} // namespace

static bool multiplies(Operation *loop) {
  return loop->walk([](tile::DotOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

static bool isTileLoad(tile::LoadOp load) {
  return isa<RankedTensorType>(load.getType()) && !load.getIsVolatile() &&
         !load.use_empty();
}

static void addAddresses(Slice &slice, tile::LoadOp load) {
  slice.add(load->getParentOp());
  slice.add(load.getPointer());
  if (load.getMask())
    slice.add(load.getMask());
}

/// Whether the slice can be run a second time, elsewhere or earlier.
static bool isRepeatable(const Slice &slice) {
  return llvm::all_of(slice.getOps(), [](Operation *op) {
    return isa<scf::ForOp, scf::IfOp, tile::LoadOp>(op) ||
           (isMemoryEffectFree(op) && !isa<tile::DotOp, scf::WhileOp>(op));
  });
}

static Operation *findFirstUser(tile::LoadOp load) {
  Operation *first = load->getBlock()->getTerminator();
  for (Operation *user : load->getUsers()) {
    user = load->getBlock()->findAncestorOpInBlock(*user);
    if (user->isBeforeInBlock(first))
      first = user;
  }
  // The copy must have landed before anything that might overwrite its source.
  for (Operation *between = load->getNextNode(); between != first;
       between = between->getNextNode())
    if (!mayEndAfter(load, between).isCertain())
      return between;
  return first;
}

static Operation *findNextDot(Operation *op) {
  while (op && !isa<tile::DotOp, scf::ForOp>(op))
    op = op->getNextNode();
  return op;
}

Stager::Stager(func::FuncOp kernel, Settings &settings)
    : kernel(kernel), settings(settings) {
  kernel.walk([&](scf::ForOp loop) {
    if (isInnermost(loop) && settings.getStages(loop) > 1 &&
        (multiplies(loop) || loop->hasAttr("tile.num_stages")))
      loops.push_back(loop);
  });
}

bool Stager::isPipelined(Operation *op) {
  return llvm::is_contained(loops, op->getParentOfType<scf::ForOp>());
}

/// Whether a load outside the loops is a factor of one of their products.
bool Stager::servesPipelinedLoop(tile::LoadOp load) {
  SmallVector<Operation *> users(load->getUsers());
  while (!users.empty()) {
    Operation *user = users.pop_back_val();
    if (isa<tile::TransposeOp, tile::ReshapeOp>(user))
      llvm::append_range(users, user->getUsers());
    auto dot = dyn_cast<tile::DotOp>(user);
    const MatrixInstruction *row =
        dot ? chooseInstruction(dot, settings) : nullptr;
    if (row && row->isAsync() && isPipelined(dot))
      return true;
  }
  return false;
}

/// That `load` may run before all that precedes it.
static Proof mayRunFirst(tile::LoadOp load) {
  Proof proof = true;
  for (Operation *op = load; !isa<func::FuncOp>(op); op = op->getParentOp()) {
    if (isa<scf::ForOp>(op))
      proof &= mayRunBefore(load, op);
    for (Operation *earlier = op->getPrevNode(); earlier;
         earlier = earlier->getPrevNode())
      proof &= mayRunBefore(load, earlier);
  }
  return proof;
}

Proof Stager::mayRunApart(const Slice &producer, ArrayRef<StagedLoad> staged) {
  Proof proof = isRepeatable(producer);
  // Nothing orders the producer's own loads with the consumers' later writes.
  for (Operation *op : producer.getOps())
    if (auto load = dyn_cast<tile::LoadOp>(op))
      proof &= mayRunFirst(load) & isUnwritten(load, kernel);
  for (const StagedLoad &each : staged)
    proof &= mayRunFirst(each.load);
  return proof;
}

/// Loops that run one after the other share channels, to save memory and so
/// that the second's loads start while the first ends.
Value Stager::getSharedChannel(const Group &group) {
  tile::LoadOp load = group.front().load;
  auto loop = isPipelined(load) ? load->getParentOfType<scf::ForOp>() : nullptr;
  auto type = getChannelType(group, loop ? settings.getStages(loop) : 1);
  auto windows = llvm::to_vector_of<bool>(
      llvm::map_range(group, std::mem_fn(&StagedLoad::isWindow)));
  for (UsedChannel &used : channels) {
    if (loop && used.channel.getType() == type && used.windows == windows &&
        used.lastLoop != loop) {
      used.lastLoop = loop;
      return used.channel;
    }
  }
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  Value channel = block::ChannelOp::create(builder, load.getLoc(), type, true);
  channels.push_back({channel, windows, loop});
  return channel;
}

/// Whether the four warps that copying through pointers takes would cost the
/// place of a second block. Four of the kernel's own with large sums have no
/// registers to give them, nor have eight with small ones.
bool Stager::displacesBlock(ArrayRef<StagedLoad> staged) {
  auto countBytes = [](ShapedType tile) {
    return tile.getNumElements() * tile::getElementBytes(tile);
  };
  int64_t sumBytes = 0;
  kernel.walk([&](tile::DotOp dot) { sumBytes += countBytes(dot.getType()); });
  DenseMap<Operation *, int64_t> channelBytes;
  const Chip &chip = settings.getChip();
  for (const StagedLoad &each : staged) {
    auto loop = each.load->getParentOfType<scf::ForOp>();
    int64_t &bytes = channelBytes[loop];
    bytes += countBytes(cast<ShapedType>(each.load->getResultTypes()[0])) *
             (loop ? settings.getStages(loop) : 1);
    if (2 * bytes >= chip.sharedBytesPerMultiprocessor)
      return false;
  }
  return settings.getWarps(kernel) == (sumBytes > kSmallSumBytes ? 4 : 8);
}

bool Stager::stageForProducer() {
  if (!settings.getChip().copiesBoxes ||
      !settings.allows(Optimization::Roles) || loops.empty())
    return false;
  if (settings.getWarps(kernel) > kMaxConsumerWarps ||
      settings.getNumber(Settings::kMaxRegisters)) {
    remarkOn(loops.front(),
             kNoProducer +
                 ": they would need registers that the launch does not leave",
             "use at most " + Twine(kMaxConsumerWarps) +
                 " warps, and no maxnreg");
    return false;
  }
  SmallVector<tile::LoadOp> loads;
  Slice producer(kernel);
  kernel.walk([&](tile::LoadOp load) {
    if (isTileLoad(load) && (isPipelined(load) || servesPipelinedLoop(load))) {
      loads.push_back(load);
      addAddresses(producer, load);
    }
  });

  Patterns patterns(settings);
  Group staged;
  Proof proof = true;
  bool onlyWindows = true;
  for (tile::LoadOp load : loads) {
    if (producer.contains(load.getResult()))
      continue;
    bool allowsWindow = settings.allows(Optimization::Windows);
    Window window =
        allowsWindow ? findWindow(load, patterns, settings) : Window();
    if (window.given.isPossible() &&
        getSharedLayout(load, window) != getBoxLayout(load, window)) {
      remarkOn(load,
               "this load does not use the copy engine: it pins a swizzle that "
               "the engine does not write",
               "leave the swizzle to the compiler");
      window = Window();
      allowsWindow = false;
    }
    if (settings.holds(window.given)) {
      proof &= window.given;
      staged.push_back({load, window});
      continue;
    }
    settings.rely(window.given);
    if (allowsWindow)
      remarkOnMiss(load, settings, window.given,
                   "this load does not use the copy engine", kNoWindow,
                   kWindowHelp);
    if (canCopyThroughPointers(load)) {
      staged.push_back({load});
      onlyWindows = false;
    }
  }
  // Without asynchronous products, copying through pointers is no burden.
  bool isAsync = false;
  kernel.walk([&](tile::DotOp dot) {
    const MatrixInstruction *row = chooseInstruction(dot, settings);
    isAsync |= row && row->isAsync() && isPipelined(dot);
  });
  if (staged.empty() || (!onlyWindows && (!isAsync || displacesBlock(staged))))
    return false;
  proof &= mayRunApart(producer, staged);
  if (!settings.rely(proof)) {
    remarkOnMiss(loops.front(), settings, proof, kNoProducer,
                 "their addresses, or what they read, may depend on the "
                 "kernel's own results",
                 "compute the addresses from arguments and counters, and do "
                 "not write what is loaded");
    return false;
  }

  // Loads that one product is the first to need arrive together.
  SmallVector<std::pair<Group, Operation *>> groups;
  for (const StagedLoad &each : staged) {
    Operation *user = findFirstUser(each.load);
    Operation *earlier = groups.empty() ? nullptr : groups.back().second;
    if (!earlier || earlier->getBlock() != user->getBlock() ||
        earlier->isBeforeInBlock(each.load) ||
        findNextDot(earlier) != findNextDot(user))
      groups.push_back({{}, user});
    else if (user->isBeforeInBlock(earlier))
      groups.back().second = user;
    groups.back().first.push_back(each);
  }
  for (auto &[group, user] : groups)
    stage(group, getSharedChannel(group), user);
  return true;
}

void Stager::stageInLoops() {
  for (scf::ForOp loop : loops) {
    auto mayRunAhead = [&](tile::LoadOp load) {
      Slice slice(loop);
      addAddresses(slice, load);
      Proof proof = mayRunBefore(load, loop) & isRepeatable(slice);
      for (Operation *op : slice.getOps())
        if (auto indirect = dyn_cast<tile::LoadOp>(op))
          proof &= mayRunBefore(indirect, loop);
      if (!settings.holds(proof))
        remarkOnMiss(load, settings, proof, kUnpipelined, kDependent,
                     kDependentHelp);
      return settings.rely(proof);
    };
    Group group;
    Slice addresses(loop);
    for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
      if (isTileLoad(load) && canCopyThroughPointers(load) &&
          mayRunAhead(load)) {
        group.push_back({load});
        addAddresses(addresses, load);
      }
    }
    llvm::erase_if(group, [&](const StagedLoad &staged) {
      return addresses.contains(staged.load->getResult(0));
    });
    if (group.empty())
      continue;
    OpBuilder builder(loop);
    stage(group,
          block::ChannelOp::create(
              builder, loop.getLoc(),
              getChannelType(group, settings.getStages(loop))),
          &loop.getBody()->front());
  }
}

/// Where the form of a loop that multiplies keeps a load from running ahead.
static void remarkOnPlainLoad(tile::LoadOp load, const Settings &settings) {
  auto loop = load->getParentOfType<LoopLikeOpInterface>();
  if (!loop || !isTileLoad(load) || !isInnermost(loop) || !multiplies(loop))
    return;
  auto remark = [&](const Twine &cause, const Twine &help) {
    remarkOn(load, kUnpipelined + ": " + cause, help);
  };
  auto counted = dyn_cast<scf::ForOp>(*loop);
  bool copies = settings.getChip().copiesAsync;
  if (!counted)
    remark("its loop may end at any iteration",
           "loop over a `range`, with no `break` or `return`");
  else if (settings.getStages(counted) <= 1)
    remark("its loop has one stage",
           "use num_stages=3, with tiles that leave room for it");
  else if (copies && !keepsVectors(load))
    remark("its swizzle splits the vectors that it reads",
           "keep 16 bytes that are neighbours in memory together");
  else if (copies && !canCopyThroughPointers(load))
    remark("an asynchronous copy moves at least " + Twine(kMinCopyBytes) +
               " bytes at a time",
           "make the access wider");
  else if (load->getParentOp() != loop)
    remark("it stands under an `if`", "put the condition in its mask");
}

void tegula::stageLoads(func::FuncOp kernel, Settings &settings) {
  bool pipelines = settings.allows(Optimization::Pipeline);
  if (pipelines && settings.getChip().copiesAsync) {
    Stager stager(kernel, settings);
    if (!stager.stageForProducer())
      stager.stageInLoops();
    removeDeadCode(kernel);
  }
  kernel.walk([&](tile::LoadOp load) {
    if (pipelines)
      remarkOnPlainLoad(load, settings);
    if (std::optional<LinearMap> memory = getPinnedLayout(load))
      passThroughShared(load, *memory);
  });
}
