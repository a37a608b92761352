// The ways in which loads can reach shared memory ahead of their use: by TMA or
// by asynchronous copies, started by a producer or by the warps that need them.
// No load is staged that could not run before the writes that precede it.

#include "Planner.h"

#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Analysis/Staging.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::planner;
using block::ChannelKind;

unsigned Staging::countProducerWarps() const {
  if (loads.empty() || loads.front().kind != ChannelKind::BetweenRoles)
    return 0;
  bool needsOneThread = llvm::all_of(loads, [](const StagedLoad &each) {
    return each.usesTma() && !each.window.gathers;
  });
  return needsOneThread ? 1 : kGroupWarps;
}

bool Staging::usesTma() const {
  return llvm::any_of(loads, std::mem_fn(&StagedLoad::usesTma));
}

unsigned planner::getStages(scf::ForOp loop, const Settings &settings) {
  return std::clamp<int64_t>(
      getOwnStages(loop).value_or(settings.getOptions().stages), 1,
      block::kMaxSlots);
}

//===----------------------------------------------------------------------===//
// Which loads
//===----------------------------------------------------------------------===//

static bool contains(Operation *scope,
                     function_ref<bool(Operation *)> matches) {
  return scope
      ->walk([&](Operation *op) {
        return matches(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

static bool multiplies(Operation *loop) {
  return contains(loop, llvm::IsaPred<tile::DotOp>);
}

static bool isTileLoad(tile::LoadOp load) {
  return isa<RankedTensorType>(load.getType()) && !load.getIsVolatile() &&
         !load.use_empty();
}

/// The loop around `op`, if its loads are worth running ahead.
static scf::ForOp findPipelinedLoop(Operation *op) {
  auto loop = dyn_cast_or_null<scf::ForOp>(
      op->getParentOfType<LoopLikeOpInterface>().getOperation());
  return loop && isInnermost(loop) &&
                 getOwnStages(loop).value_or(multiplies(loop) ? 2 : 0) > 1
             ? loop
             : nullptr;
}

/// The asynchronous products that take a tile as it stands.
static SmallVector<Operation *> findProducts(Value tile, const Chip &chip) {
  SmallVector<Operation *> products;
  for (OpOperand &use : tile.getUses()) {
    Operation *user = use.getOwner();
    if (isa<tile::TransposeOp, tile::ReshapeOp>(user))
      products.append(findProducts(user->getResult(0), chip));
    else if (isAsyncProduct(user, chip) &&
             Matrix(use.getOperandNumber()) != Matrix::C)
      products.push_back(user);
  }
  return products;
}

Window LoadPlanner::findUsableWindow(tile::LoadOp load,
                                     Contiguity &contiguity) {
  if (!settings.getChip().hasTma || !settings.allows(Optimization::Windows))
    return {};
  return findWindow(load, contiguity, settings);
}

LoadPlanner::LoadPlanner(func::FuncOp kernel, Settings &settings)
    : kernel(kernel), settings(settings) {
  if (!settings.allows(Optimization::Pipeline) ||
      !settings.getChip().copiesAsync)
    return;
  Contiguity contiguity(settings);
  DenseMap<Block *, scf::ForOp> loops;
  kernel.walk([&](tile::LoadOp load) {
    if (!isTileLoad(load))
      return;
    auto [loop, isNew] = loops.try_emplace(load->getBlock());
    if (isNew)
      loop->second = findPipelinedLoop(load);
    if (loop->second || !findProducts(load, settings.getChip()).empty())
      candidates.push_back(
          {load, loop->second, findUsableWindow(load, contiguity)});
  });
}

static bool pinsOtherSwizzle(tile::LoadOp load, const Window &window) {
  LinearMap memory = getSharedLayout(load, window);
  return memory != getBoxLayout(load, window) &&
         !isPlainBox(window.array, window.extents, load.getType(), memory);
}

std::optional<StagedLoad> LoadPlanner::stage(const Candidate &candidate,
                                             bool allowsTma) {
  auto &[load, loop, window] = candidate;
  if (allowsTma && settings.holds(window.given) &&
      !pinsOtherSwizzle(load, window))
    return StagedLoad{load, loop, window};
  if (canCopyThroughPointers(load, settings.getChip()))
    return StagedLoad{load, loop};
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// When they may run
//===----------------------------------------------------------------------===//

static void addAddresses(Slice &slice, tile::LoadOp load) {
  slice.add(load->getParentOp());
  slice.add(load.getPointer());
  if (load.getMask())
    slice.add(load.getMask());
}

/// Whether the slice can be run a second time, elsewhere or earlier.
static bool isRepeatable(const Slice &slice) {
  return llvm::all_of(slice.getOps(), [](Operation *op) {
    return Slice::takesInPart(op) || isa<tile::LoadOp>(op) ||
           (isMemoryEffectFree(op) && !isa<tile::DotOp>(op));
  });
}

/// That `load` may run before all that precedes it.
static Proof mayRunFirst(tile::LoadOp load) {
  Proof proof = true;
  for (Operation *op = load; !isa<func::FuncOp>(op); op = op->getParentOp()) {
    if (isa<LoopLikeOpInterface>(op))
      proof &= mayRunBefore(load, op);
    for (Operation *earlier = op->getPrevNode(); earlier;
         earlier = earlier->getPrevNode())
      proof &= mayRunBefore(load, earlier);
  }
  return proof;
}

/// That `load` may run some iterations of its loop early.
static Proof mayRunAhead(tile::LoadOp load, scf::ForOp loop) {
  Slice slice(loop);
  addAddresses(slice, load);
  Proof proof = mayRunBefore(load, loop) & isRepeatable(slice);
  for (Operation *op : slice.getOps())
    if (auto indirect = dyn_cast<tile::LoadOp>(op))
      proof &= mayRunBefore(indirect, loop);
  return proof;
}

//===----------------------------------------------------------------------===//
// Channels
//===----------------------------------------------------------------------===//

static Operation *findNextDot(Operation *op) {
  while (op && !isa<tile::DotOp, scf::ForOp>(op))
    op = op->getNextNode();
  return op;
}

using Group = MutableArrayRef<StagedLoad>;

/// Whether a group's slot is in use anyway until `user`, or nearly so.
static bool lastsUntil(Group group, Operation *user) {
  for (const StagedLoad &each : group)
    for (Operation *own : each.load->getUsers()) {
      Operation *dot =
          findNextDot(user->getBlock()->findAncestorOpInBlock(*own));
      Operation *later = dot ? findNextDot(dot->getNextNode()) : nullptr;
      if (!isa_and_nonnull<scf::ForOp>(dot) &&
          (!later || !later->isBeforeInBlock(user)))
        return true;
    }
  return false;
}

/// Loads that one product is the first to need arrive together, and from a
/// producer so do the small ones that follow. With copy groups, all those of a
/// loop do.
static SmallVector<Group> findGroups(std::vector<StagedLoad> &loads) {
  SmallVector<Group> groups;
  Operation *earlier = nullptr;
  for (StagedLoad &each : loads) {
    Operation *user = findDeadline(each.load);
    bool joins = earlier && earlier->getBlock() == user->getBlock();
    if (joins && each.kind != ChannelKind::CopyGroups) {
      auto isSmall = [](const StagedLoad &x) {
        return x.kind == ChannelKind::BetweenRoles && !isWorthStaging(x.load);
      };
      // Tiled scales are put in order as soon as they are loaded.
      bool isOnlyReshaped = each.kind == ChannelKind::BetweenRoles &&
                            isa<tile::ReshapeOp>(earlier);
      joins = findNextDot(earlier) == findNextDot(user)
                  ? !earlier->isBeforeInBlock(each.load) || isOnlyReshaped ||
                        isSmall(each) || llvm::all_of(groups.back(), isSmall)
                  : isSmall(each) && lastsUntil(groups.back(), user);
    }
    if (joins)
      groups.back() = {groups.back().begin(), &each + 1};
    else
      groups.emplace_back(each);
    if (!joins || user->isBeforeInBlock(earlier))
      earlier = user;
  }
  return groups;
}

/// With a producer, loops that run one after the other share channels, to save
/// memory and so that the second's loads start while the first ends.
static bool mayShareChannel(Group a, Group b) {
  auto isAlike = [](const StagedLoad &x, const StagedLoad &y) {
    return x.load->getResultTypes() == y.load->getResultTypes() &&
           x.usesTma() == y.usesTma() &&
           getSharedLayout(x.load, x.window) ==
               getSharedLayout(y.load, y.window);
  };
  return a[0].kind == ChannelKind::BetweenRoles && a[0].loop && b[0].loop &&
         a[0].loop != b[0].loop &&
         getOwnStages(a[0].loop) == getOwnStages(b[0].loop) &&
         std::ranges::equal(a, b, isAlike);
}

static void assignChannels(Staging &staging) {
  SmallVector<Group> lastUsers;
  for (Group group : findGroups(staging.loads)) {
    unsigned channel = llvm::find_if(lastUsers,
                                     [&](Group last) {
                                       return mayShareChannel(last, group);
                                     }) -
                       lastUsers.begin();
    lastUsers.resize(std::max<size_t>(lastUsers.size(), channel + 1));
    lastUsers[channel] = group;
    for (StagedLoad &each : group) {
      each.channel = channel;
      staging.given &= each.usesTma() ? each.window.given : true;
    }
  }
}

Staging LoadPlanner::stageForProducer() {
  SmallVector<const Candidate *> served;
  Slice producer(kernel);
  for (const Candidate &each : candidates) {
    if (each.loop ||
        llvm::any_of(findProducts(each.load->getResult(0), settings.getChip()),
                     findPipelinedLoop)) {
      served.push_back(&each);
      addAddresses(producer, each.load);
    }
  }
  Staging staging = {.given = isRepeatable(producer)};
  for (const Candidate *each : served) {
    std::optional<StagedLoad> staged = stage(*each, /*allowsTma=*/true);
    if (!staged || producer.contains(each->load->getResult(0)))
      continue;
    staged->kind = ChannelKind::BetweenRoles;
    staging.loads.push_back(*staged);
    staging.given &= mayRunFirst(each->load);
  }
  // Nothing orders the producer's own loads with the consumers' later writes.
  for (Operation *op : producer.getOps())
    if (auto load = dyn_cast<tile::LoadOp>(op))
      staging.given &= mayRunFirst(load) & isUnwritten(load, kernel);
  if (!staging.loads.empty())
    producerProof = staging.given;
  return staging;
}

/// Whether a product takes the tile with `axis` along K.
static bool runsAlongK(Value tile, unsigned axis) {
  return llvm::all_of(tile.getUses(), [&](OpOperand &use) {
    if (auto turn = dyn_cast<tile::TransposeOp>(use.getOwner()))
      return runsAlongK(turn, llvm::find(turn.getOrder(), axis) -
                                  turn.getOrder().begin());
    return isa<tile::DotOp>(use.getOwner()) &&
           axis + 1 + use.getOperandNumber() ==
               tile::getShape(tile.getType()).size();
  });
}

/// Through registers a vector takes two instructions, and threads transpose
/// narrow elements on the way. Copies of single words must do as well.
static bool gainsByWords(tile::LoadOp load, const Chip &chip) {
  block::AccessAttr access = block::getAccess(load);
  unsigned bytes = tile::getElementBytes(load.getType());
  return canCopyThroughPointers(load, chip) &&
         access.getWidth() * bytes <= 2 * chip.copyBytes &&
         (bytes >= chip.copyBytes || runsAlongK(load, access.getAxis()));
}

Staging LoadPlanner::stageInRole(bool usesMbarriers) {
  Staging staging;
  Slice addresses(kernel);
  for (const Candidate &each : candidates) {
    staging.losesToRegisters |= settings.getChip().copyBytes == kMinCopyBytes &&
                                !gainsByWords(each.load, settings.getChip());
    std::optional<StagedLoad> staged =
        stage(each, usesMbarriers && !each.window.gathers);
    if (!staged ||
        (each.loop ? each.load->getParentOp() != each.loop : !usesMbarriers))
      continue;
    Proof proof = each.loop ? mayRunAhead(each.load, each.loop) : true;
    if (!settings.holds(proof))
      continue;
    staging.given &= proof;
    staged->kind =
        usesMbarriers ? ChannelKind::Mbarriers : ChannelKind::CopyGroups;
    staged->afterWrites =
        staged->usesTma() && !mayRunFirst(each.load).isCertain();
    staging.loads.push_back(*staged);
    addAddresses(addresses, each.load);
  }
  llvm::erase_if(staging.loads, [&](const StagedLoad &staged) {
    return addresses.contains(staged.load->getResult(0));
  });
  return staging;
}

std::vector<Staging> LoadPlanner::listStagings() {
  std::vector<Staging> stagings(1);
  auto add = [&](Staging staging) {
    assignChannels(staging);
    if (!staging.loads.empty() && settings.holds(staging.given))
      stagings.push_back(std::move(staging));
  };
  add(stageInRole(/*usesMbarriers=*/false));
  if (!settings.getChip().hasMbarriers)
    return stagings;
  // Without TMA, mbarriers only gain where groups of warps can drift apart.
  if (Staging own = stageInRole(/*usesMbarriers=*/true);
      own.usesTma() || settings.getWarps(kernel) > kGroupWarps)
    add(std::move(own));
  if (settings.allows(Optimization::Roles) &&
      settings.getWarps(kernel) <= kMaxConsumerWarps &&
      !settings.getOptions().maxRegisters)
    add(stageForProducer());
  return stagings;
}

//===----------------------------------------------------------------------===//
// Remarks
//===----------------------------------------------------------------------===//

/// Where the form of a loop that multiplies keeps a load from running ahead.
void LoadPlanner::remarkOnPlainLoad(tile::LoadOp load) {
  auto loop = load->getParentOfType<LoopLikeOpInterface>();
  if (!loop || !isTileLoad(load) || !isInnermost(loop) || !isWorthStaging(load))
    return;
  auto remark = [&](const Twine &cause, const Twine &help) {
    remarkOn(load, kUnpipelined + ": " + cause, help);
  };
  auto counted = dyn_cast<scf::ForOp>(*loop);
  bool copies = settings.getChip().copiesAsync &&
                settings.getChip().copyBytes > kMinCopyBytes;
  if (!multiplies(loop) && !findPipelinedLoop(load))
    return;
  if (!counted)
    remark("its loop may end at any iteration",
           "loop over a `range`, with no `break` or `return`");
  else if (getStages(counted, settings) == 1)
    remark("its loop has one stage",
           "use num_stages=3, with tiles that leave room for it");
  else if (copies && !keepsVectors(load))
    remark("its swizzle splits the vectors that it reads",
           "keep 16 bytes that are neighbours in memory together");
  else if (copies && !canCopyThroughPointers(load, settings.getChip()))
    remark("an asynchronous copy moves at least " + Twine(kMinCopyBytes) +
               " bytes at a time",
           "make the access wider");
  else if (load->getParentOp() != loop)
    remark("it stands under an `if`", "put the condition in its mask");
  else if (Proof proof = mayRunAhead(load, counted);
           copies && !settings.holds(proof) && !settings.rely(proof))
    remarkOnMiss(load, settings, proof, kUnpipelined, kDependent,
                 kDependentHelp);
}

void LoadPlanner::remark(const Staging &chosen) {
  if (!settings.allows(Optimization::Pipeline))
    return;
  constexpr StringLiteral kNoTma = "this load does not use TMA";
  bool wantsTma =
      settings.getChip().hasTma && settings.allows(Optimization::Windows);
  for (auto &[load, loop, window] : candidates) {
    if (!wantsTma || !loop || !isWorthStaging(load))
      continue;
    if (!settings.holds(window.given) && !settings.rely(window.given))
      remarkOnMiss(load, settings, window.given, kNoTma, kNoWindow,
                   kWindowHelp);
    else if (pinsOtherSwizzle(load, window))
      remarkOn(load, kNoTma + ": it pins a swizzle that TMA does not write",
               "leave the swizzle to the compiler");
  }
  // A launch that allows a producer may be faster with one.
  if (producerProof && !settings.holds(*producerProof))
    settings.rely(*producerProof);
  remarkOnProducer(chosen, producerProof, settings);
  DenseSet<Operation *> staged;
  for (const StagedLoad &each : chosen.loads)
    if (each.loop)
      staged.insert(each.load);
  kernel.walk([&](tile::LoadOp load) {
    if (!staged.contains(load))
      remarkOnPlainLoad(load);
  });
}
