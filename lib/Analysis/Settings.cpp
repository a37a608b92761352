#include "tegula/Analysis/Settings.h"

using namespace mlir;
using namespace tegula;

ArrayRef<StringLiteral> tegula::getOptimizationNames() {
  static constexpr StringLiteral kNames[] = {
      "vectorize", "pipeline", "windows",       "roles",      "persist",
      "overlap",   "rotate",   "window-stores", "multicast",  "spread",
      "trim",      "reuse",    "shrink",        "load-ahead", "swap",
      "restage",   "gang",     "widen",         "align",      "divide",
      "reorder",   "regroup",  "unmask",        "narrow",     "collect"};
  return kNames;
}

/// What the planner describes each candidate by.
constexpr StringLiteral kPlanFacts[] = {"stages",    "mbarriers",  "producer",
                                        "handover",  "persistent", "resident",
                                        "pipelined", "tma"};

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

static Options readOptions(ModuleOp module) {
  Options options;
  auto read = [&](StringRef name, auto &field) {
    if (module->hasAttr(name))
      field = block::getNumber(module, name);
  };
  read(block::kWarpsAttr, options.warps);
  read(block::kStagesAttr, options.stages);
  read(block::kMaxRegistersAttr, options.maxRegisters);
  read(block::kMaxSharedBytesAttr, options.maxSharedBytes);
  read(block::kUnfusedAttr, options.isUnfused);
  read(block::kSimulatedAttr, options.isSimulated);
  read(block::kChildAttr, options.isChild);
  return options;
}

FailureOr<Settings> Settings::read(func::FuncOp kernel) {
  Settings settings;
  settings.kernel = kernel;
  ModuleOp module = settings.module = kernel->getParentOfType<ModuleOp>();
  auto target = module->getAttrOfType<StringAttr>(block::kTargetAttr);
  settings.chip = findChip(target ? target.getValue() : getDefaultChip().name);
  if (!settings.chip)
    return kernel.emitError()
           << "unknown target " << target << "; choose from "
           << llvm::join(llvm::map_range(getChips(),
                                         [](const Chip &c) { return c.name; }),
                         ", ");

  settings.options = readOptions(module);
  unsigned warps = settings.options.warps;
  unsigned maxWarps = settings.chip->maxThreads / settings.chip->warpSize;
  if (!llvm::isPowerOf2_32(warps) || warps > maxWarps)
    return kernel.emitError() << "num_warps must be a power of two up to "
                              << maxWarps << ", got " << warps;

  if (auto names = module->getAttrOfType<ArrayAttr>(block::kDisabledAttr))
    for (StringAttr name : names.getAsRange<StringAttr>())
      if (!llvm::is_contained(getOptimizationNames(), name.getValue()))
        return kernel.emitError()
               << "cannot disable " << name << "; the optimisations are "
               << llvm::join(getOptimizationNames(), ", ");

  if (auto facts = module->getAttrOfType<DictionaryAttr>(block::kInsistedAttr))
    for (NamedAttribute fact : facts)
      if (!llvm::is_contained(kPlanFacts, fact.getName().getValue()))
        return kernel.emitError()
               << "cannot insist on " << fact.getName() << "; a plan has "
               << llvm::join(ArrayRef(kPlanFacts), ", ");

  if (auto numbers =
          module->getAttrOfType<DenseI64ArrayAttr>(block::kSampleAttr)) {
    settings.sample = readSample(numbers, kernel.getNumArguments());
    if (!settings.sample)
      return kernel.emitError("the sample launch does not fit the arguments");
  }
  for (auto [name, list] : {std::pair(block::kOpaqueAttr, &settings.opaque),
                            {block::kUnalignedAttr, &settings.unaligned}})
    if (auto arguments = module->getAttrOfType<DenseI64ArrayAttr>(name))
      *list = arguments;
  return settings;
}

block::PlanAttr Settings::getPlan() const {
  if (auto plan = kernel->getAttrOfType<block::PlanAttr>(block::kPlanAttr))
    return plan;
  unsigned registers = chip->getRegisterLimit(options.warps);
  if (options.maxRegisters)
    registers = std::min(registers, options.maxRegisters);
  return block::PlanAttr::get(kernel->getContext(), options.warps, registers, 1,
                              options.maxRegisters, 0, 0,
                              block::ProgramOrder::OneEach, 1, false);
}

unsigned Settings::getWarps(Operation *op) const {
  for (; op->getParentOp(); op = op->getParentOp())
    if (auto roles = dyn_cast<block::RolesOp>(op->getParentOp()))
      return roles.getWarps()[op->getParentRegion()->getRegionNumber()];
  return getPlan().getWarps();
}

unsigned Settings::getSharedLimit() const {
  return std::min(options.maxSharedBytes ? options.maxSharedBytes : ~0U,
                  chip->sharedBytesPerBlock);
}

bool Settings::allows(Optimization optimization) const {
  auto names = module->getAttrOfType<ArrayAttr>(block::kDisabledAttr);
  return !names ||
         !llvm::is_contained(names.getAsValueRange<StringAttr>(),
                             getOptimizationNames()[unsigned(optimization)]);
}

std::vector<Expression> Settings::getExpressions(StringRef name) const {
  std::vector<Expression> expressions;
  if (auto texts = module->getAttrOfType<ArrayAttr>(name))
    for (StringRef text : texts.getAsValueRange<StringAttr>())
      expressions.push_back(Expression::parse(text).value_or(0));
  return expressions;
}

void Settings::append(StringRef name, const Expression &expression) {
  Builder builder(module);
  auto old = module->getAttrOfType<ArrayAttr>(name);
  SmallVector<Attribute> texts(old ? old.getValue() : ArrayRef<Attribute>());
  Attribute text = builder.getStringAttr(expression.str());
  if (llvm::is_contained(texts, text))
    return;
  texts.push_back(text);
  module->setAttr(name, builder.getArrayAttr(texts));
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
      append(block::kGuardsAttr, condition);
}

bool Settings::isGuarded(const Proof &proof) const {
  auto guards = module->getAttrOfType<ArrayAttr>(block::kGuardsAttr);
  return proof.isPossible() &&
         llvm::all_of(proof.getConditions(), [&](const Expression &condition) {
           return guards &&
                  llvm::is_contained(
                      guards, Builder(module).getStringAttr(condition.str()));
         });
}

void Settings::noteMiss(const Proof &proof) {
  if (sample && proof.isPossible() &&
      llvm::all_of(proof.getConditions(),
                   [&](const Expression &each) { return permits(each); }))
    append(block::kMissedAttr, proof.getConjunction());
}

bool Settings::rely(const Proof &proof) {
  bool isTrue = holds(proof);
  isTrue ? require(proof) : noteMiss(proof);
  return isTrue;
}

bool Settings::prefersAtMost(const Expression &a, const Expression &b) {
  bool isTrue = holds(isAtMost(a, b));
  // Whoever forbids specialising wants few variants, so the first one stays.
  if (opaque.empty())
    noteMiss(isTrue ? isAtMost(b + 1, a) : isAtMost(a, b));
  return isTrue;
}

Expression tegula::countPrograms() {
  auto getGrid = [](int axis) { return Expression::leaf(Kind::Grid, axis); };
  return getGrid(0) * getGrid(1) * getGrid(2);
}
