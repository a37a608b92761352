#include "Evaluator.h"

#include <numbers>

using namespace mlir;
using namespace tegula;
using Number = Evaluator::Number;

/// Programs are followed until there are enough, or they have taken too long.
constexpr int64_t kMinPrograms = 4, kMaxPrograms = 64, kMaxSteps = 100'000;
/// Of a loop, and of one inside two others.
constexpr int64_t kSampledIterations = 2, kSampledInnerIterations = 1;
constexpr int64_t kGuessedIterations = 8;

namespace {
/// Numbers in [0, 1), of which any first few lie evenly.
class EvenSequence {
public:
  /// Sequences with different primes do not keep step.
  explicit EvenSequence(unsigned prime) : step(std::sqrt(prime)) {}

  int64_t pick(int64_t count) {
    value = std::fmod(value + step, 1);
    return int64_t(value * double(count));
  }

private:
  double step, value = 0;
};

class Sampler {
public:
  Sampler(const LaunchValues &launch, ReadMemory read, Profile &profile)
      : evaluator(launch, read), profile(profile) {}

  void run(func::FuncOp kernel, int64_t programs);

private:
  struct Access {
    double weight = 0, live = 0;
    unsigned visits = 0, addresses = 0;
    int64_t lowest = INT64_MAX, highest = 0;
    bool isPlaced = false;
  };

  void visit(Block &block, double weight, unsigned depth);
  void visitLoop(Operation *loop, double weight, unsigned depth);
  void visitAccess(Operation *op, double weight);
  void countSectors(Operation *op, Index element, Number address);

  Evaluator evaluator;
  Profile &profile;
  Profile::Runs runs;
  DenseMap<Operation *, Access> accesses;
  DenseMap<Operation *, EvenSequence> iterations;
};
} // namespace

/// Each bit of an element's index that leads to a near address halves the
/// sectors and the lines that the tile touches.
void Sampler::countSectors(Operation *op, Index element, Number address) {
  Value pointers = op->getOperand(0);
  Axes axes = block::getAxes(pointers.getType());
  block::AccessAttr access = block::getAccess(op);
  int64_t bytes =
      tile::getElementBytes(tile::getPointeeTile(pointers.getType()));
  AccessProfile &found = profile.accesses[op];
  found.sectors = found.lines = 1 << axes.getBits();
  for (Index bit : splitBits((Index(1) << axes.getBits()) - 1)) {
    Number other = evaluator.evaluate(pointers, element ^ bit);
    uint64_t distance = kLineBytes;
    if (address && other)
      distance = llvm::AbsoluteDifference<uint64_t>(*address, *other);
    else if (bit & axes.getMask(access.getAxis()))
      distance = bytes * axes.getCoordinate(bit, access.getAxis()) *
                 std::max<int64_t>(access.getStrides()[access.getAxis()], 1);
    found.sectors /= distance < kSectorBytes ? 2 : 1;
    found.lines /= distance < kLineBytes ? 2 : 1;
  }
}

void Sampler::visitAccess(Operation *op, double weight) {
  constexpr unsigned kPrimes[] = {3, 7, 11, 13};
  Access &access = accesses[op];
  Axes axes = block::getAxes(op->getOperand(0).getType());
  // With few visits, as in a small grid, each looks at more elements.
  unsigned count = access.visits < kMinPrograms && axes.getRank() ? 4 : 1;
  for (unsigned sample = 0; sample < count; ++sample) {
    Index element = 0;
    double turn = access.visits * count + sample;
    for (unsigned axis = 0; axis < axes.getRank(); ++axis)
      element |= axes.at(
          axis, unsigned(std::fmod(turn * std::sqrt(kPrimes[axis % 4]), 1) *
                         axes.getExtent(axis)));
    Value mask = block::getMask(op);
    access.weight += weight / count;
    if (mask && evaluator.evaluate(mask, element) == 0)
      continue;
    access.live += weight / count;
    Number address = evaluator.evaluate(op->getOperand(0), element);
    if (!std::exchange(access.isPlaced, true))
      countSectors(op, element, address);
    if (!address)
      continue;
    ++access.addresses;
    access.lowest = std::min(access.lowest, *address);
    access.highest = std::max(access.highest, *address);
  }
  ++access.visits;
}

void Sampler::visitLoop(Operation *loop, double weight, unsigned depth) {
  Number known = evaluator.countIterations(loop);
  if (!known)
    profile.guessed.insert(loop);
  // The last run of a `while`'s first region only finds that the loop is over.
  int64_t count = known ? *known - isa<scf::WhileOp>(loop) : kGuessedIterations;
  if (auto open = dyn_cast<scf::WhileOp>(loop);
      open && known && llvm::hasSingleElement(*open.getAfterBody()))
    ++count;
  int64_t samples =
      std::min(count, depth < 2 ? kSampledIterations : kSampledInnerIterations);
  for (int64_t sample = 0; sample < samples; ++sample) {
    int64_t iteration = samples == count
                            ? sample
                            : iterations.try_emplace(loop, depth ? 17 : 2)
                                  .first->second.pick(count);
    evaluator.seek(loop, known ? Number(iteration) : std::nullopt);
    for (Region &region : loop->getRegions())
      visit(region.front(), weight * double(count) / double(samples),
            depth + 1);
  }
}

void Sampler::visit(Block &block, double weight, unsigned depth) {
  runs[&block] += weight;
  for (Operation &op : block) {
    if (isa<scf::ForOp, scf::WhileOp>(op)) {
      visitLoop(&op, weight, depth);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      Number condition = evaluator.evaluate(branch.getCondition());
      for (Region &arm : op.getRegions())
        if (!arm.empty() && condition != arm.getRegionNumber())
          visit(arm.front(), condition ? weight : weight / 2, depth);
    } else if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op)) {
      visitAccess(&op, weight);
    }
  }
}

void Sampler::run(func::FuncOp kernel, int64_t programs) {
  // A step near the golden section that has no factor in common with the grid
  // meets no program twice, and spreads over each of its axes.
  auto stride = int64_t(double(programs) * (std::numbers::phi - 1));
  while (std::gcd(stride, programs) != 1)
    ++stride;
  int64_t count = 0, program = 0;
  double mostOps = -1;
  for (; count < std::min(programs, kMaxPrograms) &&
         (count < kMinPrograms || evaluator.getSteps() < kMaxSteps);
       ++count, program = (program + stride) % programs) {
    evaluator.startProgram(program);
    runs.clear();
    visit(kernel.front(), 1, 0);
    double ops = 0;
    kernel.walk([&](Block *block) {
      profile.mean[block] += runs.lookup(block);
      ops += runs.lookup(block) * double(block->getOperations().size());
    });
    if (ops > mostOps)
      std::tie(mostOps, profile.longest) = std::tie(ops, runs);
  }
  for (auto &[block, total] : profile.mean)
    total /= double(count);
  kernel.walk([&](Operation *op) {
    auto found = accesses.find(op);
    if (found == accesses.end())
      return;
    const Access &access = found->second;
    AccessProfile &result = profile.accesses[op];
    result.live = access.live / access.weight;
    // The ends of a sample lie inside those of the whole.
    if (access.addresses > 1 && access.lowest > 0 &&
        access.highest < INT64_MAX / 4) {
      int64_t margin = (access.highest - access.lowest) / (count + 1);
      result.span = {access.lowest - margin,
                     access.highest + margin + kSectorBytes};
    }
  });
}

Profile Profile::take(func::FuncOp kernel, const LaunchValues &launch,
                      ReadMemory read) {
  Profile profile;
  if (int64_t programs = countRunPrograms(launch))
    Sampler(launch, read, profile).run(kernel, programs);
  return profile;
}

int64_t tegula::countRunPrograms(const LaunchValues &launch) {
  return *llvm::min_element(launch.grid) > 0
             ? std::max<int64_t>(countPrograms().evaluate(launch), 0)
             : 0;
}
