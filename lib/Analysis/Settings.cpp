#include "tegula/Analysis/Settings.h"

using namespace mlir;
using namespace tegula;

ArrayRef<StringLiteral> tegula::getOptimizationNames() {
  static constexpr StringLiteral kNames[] = {
      "vectorize", "pipeline", "windows",       "roles",      "persist",
      "overlap",   "rotate",   "window-stores", "multicast",  "spread",
      "trim",      "reuse",    "shrink",        "load-ahead", "swap"};
  return kNames;
}

static std::optional<LaunchValues> readSample(ArrayRef<int64_t> numbers,
                                              size_t count) {
  if (!llvm::is_contained({count, count + 3, 3 * count + 3}, numbers.size()))
    return std::nullopt;
  LaunchValues sample;
  llvm::append_range(sample.arguments, numbers.take_front(count));
  llvm::copy(numbers.drop_front(count).take_front(3), sample.grid.begin());
  sample.storages.resize(count);
  for (size_t at = count + 3, i = 0; at < numbers.size(); at += 2, ++i)
    sample.storages[i] = {numbers[at], numbers[at + 1]};
  return sample;
}

FailureOr<Settings> Settings::read(func::FuncOp kernel) {
  Settings settings;
  ModuleOp module = settings.module = kernel->getParentOfType<ModuleOp>();
  auto target = module->getAttrOfType<StringAttr>(kTarget);
  settings.chip = findChip(target ? target.getValue() : getDefaultChip().name);
  if (!settings.chip)
    return kernel.emitError()
           << "unknown target " << target << "; choose from "
           << llvm::join(llvm::map_range(getChips(),
                                         [](const Chip &c) { return c.name; }),
                         ", ");

  unsigned warps =
      settings.getWarps(kernel) / std::max(settings.getNumber(kSpread), 1U);
  unsigned maxWarps = settings.chip->maxThreads / settings.chip->warpSize;
  if (!llvm::isPowerOf2_32(warps) || warps > maxWarps)
    return kernel.emitError() << "num_warps must be a power of two up to "
                              << maxWarps << ", got " << warps;

  if (auto names = module->getAttrOfType<ArrayAttr>(kDisabled))
    for (Attribute name : names)
      if (!isa<StringAttr>(name) ||
          !llvm::is_contained(getOptimizationNames(),
                              cast<StringAttr>(name).getValue()))
        return kernel.emitError()
               << "cannot disable " << name << "; the optimisations are "
               << llvm::join(getOptimizationNames(), ", ");

  if (auto numbers = module->getAttrOfType<DenseI64ArrayAttr>(kSample)) {
    settings.sample = readSample(numbers, kernel.getNumArguments());
    if (!settings.sample)
      return kernel.emitError("the sample launch does not fit the arguments");
  }
  for (auto [name, list] : {std::pair(kOpaque, &settings.opaque),
                            {kUnaligned, &settings.unaligned}})
    if (auto arguments = module->getAttrOfType<DenseI64ArrayAttr>(name))
      *list = arguments;
  return settings;
}

unsigned Settings::getWarps(Operation *op) const {
  for (; op->getParentOp(); op = op->getParentOp())
    if (auto roles = dyn_cast<block::RolesOp>(op->getParentOp()))
      return roles.getWarps()[op->getParentRegion()->getRegionNumber()];
  return getNumber(kWarps, 4);
}

int64_t Settings::getRegisters() const {
  return std::min(
      getNumber(kMaxRegisters) ? getNumber(kMaxRegisters) : 256,
      chip->registersPerMultiprocessor /
          (getNumber(kWarps, 4) / getNumber(kSpread, 1) * chip->warpSize));
}

unsigned Settings::getSharedLimit() const {
  unsigned cap = getNumber(kMaxSharedBytes);
  return std::min(cap ? cap : ~0U, chip->sharedBytesPerBlock);
}

unsigned Settings::getStages(scf::ForOp loop) const {
  auto own = loop->getAttrOfType<IntegerAttr>("tile.num_stages");
  return std::min<int64_t>(own ? std::max<int64_t>(own.getInt(), 0)
                               : getNumber(kStages, 3),
                           getNumber(kMaxStages, 64));
}

bool Settings::allows(Optimization optimization) const {
  auto names = module->getAttrOfType<ArrayAttr>(kDisabled);
  return !names ||
         !llvm::is_contained(names.getAsValueRange<StringAttr>(),
                             getOptimizationNames()[unsigned(optimization)]);
}

unsigned Settings::getNumber(StringRef name, unsigned otherwise) const {
  auto number = module->getAttrOfType<IntegerAttr>(name);
  return number ? number.getInt() : otherwise;
}

void Settings::setNumber(StringRef name, unsigned number) {
  module->setAttr(name, Builder(module).getI64IntegerAttr(number));
}

std::vector<Expression> Settings::getExpressions(StringRef name) const {
  std::vector<Expression> expressions;
  if (auto texts = module->getAttrOfType<ArrayAttr>(name))
    for (Attribute text : texts)
      if (auto string = dyn_cast<StringAttr>(text))
        expressions.push_back(Expression::parse(string.getValue()).value_or(0));
  return expressions;
}

void Settings::append(StringRef name, const Expression &expression) {
  Builder builder(module);
  SetVector<Attribute> texts;
  if (auto old = module->getAttrOfType<ArrayAttr>(name))
    texts.insert_range(old);
  texts.insert(builder.getStringAttr(expression.str()));
  module->setAttr(name, builder.getArrayAttr(texts.getArrayRef()));
}

using Kind = Expression::Op;

static bool reads(const Expression &condition, Kind leaf,
                  ArrayRef<int64_t> indices) {
  return llvm::any_of(condition.getSteps(), [&](Expression::Step step) {
    return step.op == leaf && llvm::is_contained(indices, step.value);
  });
}

/// Whether it only keeps a number from being negative, or from overflowing.
static bool isLoose(const Expression &condition) {
  ArrayRef<Expression::Step> steps = condition.getSteps();
  if (steps.back().op != Kind::LessEqual)
    return false;
  Expression::Step first = steps.front(), last = steps.end()[-2];
  if (last.op == Kind::Constant)
    return last.value >= INT32_MAX / 8;
  // Its left side is one step, if no later step takes that as an operand.
  int depth = 0;
  for (Expression::Step step : steps.drop_front().drop_back())
    if ((depth += step.op < Kind::Wrap32 ? 1 : -(step.op > Kind::Wrap32)) < 1)
      return false;
  return first.op == Kind::Constant && first.value <= 1;
}

bool Settings::permits(const Expression &condition) const {
  return (!reads(condition, Kind::Argument, opaque) || isLoose(condition)) &&
         (!reads(condition, Kind::Argument, unaligned) ||
          condition.getSteps().back().op != Kind::Equal ||
          !reads(condition, Kind::Remainder, 0));
}

Settings Settings::forAnyGrid() const {
  Settings relaxed = *this;
  relaxed.ignoresGrid = true;
  return relaxed;
}

static bool readsGrid(const Expression &condition) {
  return reads(condition, Kind::Grid, {0, 1, 2});
}

bool Settings::holds(const Proof &proof) const {
  return proof.isPossible() &&
         llvm::all_of(proof.getConditions(), [&](const Expression &condition) {
           return sample && permits(condition) &&
                  ((ignoresGrid && readsGrid(condition)) ||
                   condition.evaluate(*sample));
         });
}

const Proof &Settings::choose(const Proof &a, const Proof &b) const {
  auto rank = [&](const Proof &proof) {
    return std::tuple(!holds(proof), !proof.isPossible(),
                      proof.getConditions().size());
  };
  return rank(b) < rank(a) ? b : a;
}

void Settings::require(const Proof &proof) {
  for (const Expression &condition : proof.getConditions())
    if (!ignoresGrid || !readsGrid(condition))
      append(kGuards, condition);
}

bool Settings::isGuarded(const Proof &proof) const {
  auto guards = module->getAttrOfType<ArrayAttr>(kGuards);
  return proof.isPossible() &&
         llvm::all_of(proof.getConditions(), [&](const Expression &condition) {
           return guards &&
                  llvm::is_contained(
                      guards, Builder(module).getStringAttr(condition.str()));
         });
}

bool Settings::rely(const Proof &proof) {
  if (holds(proof)) {
    require(proof);
    return true;
  }
  if (sample && proof.isPossible() &&
      llvm::all_of(proof.getConditions(),
                   [&](const Expression &each) { return permits(each); })) {
    append(kMissed, proof.getConjunction());
  }
  return false;
}
