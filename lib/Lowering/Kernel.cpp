// A kernel's function and launch plan, and the walk over its ops.

#include "Ops.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Verifier.h"
#include "tegula/Lowering/Lowering.h"
#include "tegula/Model/Registers.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;
namespace arith = mlir::arith;
namespace scf = mlir::scf;

mlir::Operation *Emitter::emitBlock(mlir::Block &block) {
  auto getPrograms = [&](Value *blocks, unsigned axis) {
    return axis || spread == 1 ? blocks
                               : ir.CreateLShr(blocks, Log2_32(spread));
  };
  for (mlir::Operation &op : block) {
    if (op.hasTrait<mlir::OpTrait::IsTerminator>() || hasFailed)
      return block.mightHaveTerminator() ? block.getTerminator() : nullptr;
    setLocation(op.getLoc());
    TypeSwitch<mlir::Operation *>(&op)
        .Case<scf::ForOp, scf::WhileOp, scf::IfOp, arith::ConstantOp,
              tile::IotaOp, tile::SplatOp, tile::JoinOp, tile::LoadOp,
              tile::StoreOp, tile::AtomicOp, tile::ReduceOp, tile::ScanOp,
              block::GatherOp, tile::HistogramOp, tile::AssemblyOp,
              tile::LaunchOp, tile::PrintOp, tile::AssertOp, block::ConvertOp,
              block::ShareOp, block::ReadOp, block::AsyncCopyOp,
              block::MultiplyOp, block::StartMultiplyOp, block::AwaitOp,
              block::RolesOp, block::TmaLoadOp, block::TmaStoreOp,
              block::AllocateColumnsOp, block::CommitProductsOp,
              block::FreeColumnsOp, block::HandOverOp, block::TakeOverOp,
              block::InColumnsOp, block::ReadyOp, block::ExpectOp>(
            [&](auto typed) { lower(*this, typed); })
        .Case<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp,
              tile::SplitOp>([&](auto) { lowerRearrangement(*this, &op); })
        .Case<tile::HintOp, block::ViewOp>(
            [&](auto same) { set(same, get(op.getOperand(0))); })
        .Case([&](tile::ProgramIdOp id) {
          Value *number =
              getPrograms(isa->getBlockId(id.getAxis()), id.getAxis());
          set(id,
              member
                  ? ir.CreateAdd(
                        ir.CreateMul(number,
                                     ir.getInt32(settings.getPlan().getGang())),
                        member)
                  : number);
        })
        .Case([&](tile::NumProgramsOp count) {
          set(count,
              getPrograms(isa->getGridSize(count.getAxis()), count.getAxis()));
        })
        .Case([&](tile::ClockOp clock) {
          set(clock, isa->readClock(clock.getSteady()));
        })
        .Case([&](block::LaunchValueOp value) {
          set(value, function->getArg(parameters[value]));
        })
        .Default([&](mlir::Operation *) {
          if (!lowerSynchronization(*this, &op))
            lowerElementwise(*this, &op);
        });
    if (!hasFailed && tellsOtherHolders(&op))
      tellOtherHolders(*this, op.getResult(0));
  }
  return nullptr;
}

static Parameter describeParameter(mlir::BlockArgument argument) {
  auto name = dyn_cast<mlir::NameLoc>(argument.getLoc());
  mlir::Type type = argument.getType();
  return {name ? name.getName().str()
               : "arg" + std::to_string(argument.getArgNumber()),
          isa<tile::PointerType>(type) ? Parameter::Kind::Pointer
          : type.isInteger()           ? Parameter::Kind::Integer
                                       : Parameter::Kind::Float,
          tile::getElementBytes(type)};
}

static void planLaunch(Emitter &e, mlir::func::FuncOp kernel) {
  LaunchPlan &plan = e.plan;
  plan.name = kernel.getName();
  plan.target = e.chip.name;
  plan.sharedBytes =
      block::getNumber(e.settings.getModule(), block::kSharedBytesAttr);
  plan.guards = e.settings.getExpressions(block::kGuardsAttr);
  plan.missed = e.settings.getExpressions(block::kMissedAttr);
  append_range(plan.parameters,
               map_range(kernel.getArguments(), describeParameter));

  for (auto [axis, extent] : enumerate(plan.grid))
    extent = Expression::leaf(Expression::Op::Grid, axis);
  block::PlanAttr chosen = e.settings.getPlan();
  plan.clusterSize = chosen.getCluster();
  Expression places = Expression::leaf(Expression::Op::Multiprocessors) /
                      plan.clusterSize *
                      int64_t(plan.clusterSize * chosen.getResident());
  // Without a queue, each program has a block.
  if (chosen.getOrder() == block::ProgramOrder::Queued)
    places = maximum(places,
                     (Expression(0) - Expression::leaf(Expression::Op::Queue)) *
                         INT32_MAX);
  if (chosen.isPersistent())
    plan.grid = {minimum(countPrograms(), places), 1, 1};
  if (chosen.getOrder() == block::ProgramOrder::Queued && e.chip.cancelsBlocks)
    plan.grid[0] = countPrograms();
  if (unsigned gang = chosen.getGang(); gang > 1) {
    plan.grid = {(countPrograms() + (gang - 1)) / gang, 1, 1};
    plan.sharedBytes = alignTo(plan.sharedBytes, kScratchAlignment) * gang;
  }
  plan.grid[0] = plan.grid[0] * e.spread;

  auto add = [](auto &list, const auto &entry) {
    size_t index = find(list, entry) - list.begin();
    if (index == list.size())
      list.push_back(entry);
    return index;
  };
  kernel.walk([&](block::LaunchValueOp value) {
    e.parameters[value] =
        plan.parameters.size() +
        add(plan.derived, Expression::parse(value.getExpression()).value_or(0));
  });
  kernel.walk([&](mlir::Operation *op) {
    if (isa<block::TmaLoadOp, block::TmaStoreOp>(op))
      e.parameters[op] = plan.parameters.size() + plan.derived.size() +
                         add(plan.tensorMaps, describeWindow(op));
  });
}

static void addLineTable(Emitter &e, mlir::func::FuncOp kernel) {
  SmallVector<mlir::FileLineColRange> stack = getCallStack(kernel.getLoc());
  StringRef path =
      stack.empty() ? "kernel" : stack.back().getFilename().getValue();
  unsigned line = stack.empty() ? 1 : stack.back().getStartLine();
  DIFile *file = e.debug.createFile(sys::path::filename(path),
                                    sys::path::parent_path(path));
  e.debug.createCompileUnit(dwarf::DW_LANG_C, file, "tegula", true, "", 0, "",
                            DICompileUnit::DebugDirectivesOnly);
  e.function->setSubprogram(e.debug.createFunction(
      file, kernel.getName(), kernel.getName(), file, line,
      e.debug.createSubroutineType({}), line, DINode::FlagZero,
      DISubprogram::SPFlagDefinition | DISubprogram::SPFlagOptimized));
  e.module.addModuleFlag(Module::Warning, "Debug Info Version",
                         DEBUG_METADATA_VERSION);
}

static void createFunction(Emitter &e, mlir::func::FuncOp kernel) {
  SmallVector<Type *> types;
  for (mlir::Type type : kernel.getArgumentTypes())
    types.push_back(type.isInteger(1) ? e.ir.getInt8Ty() : e.getType(type));
  types.append(e.plan.derived.size(), e.ir.getInt32Ty());
  types.append(e.plan.tensorMaps.size(), e.ir.getPtrTy());
  e.function =
      Function::Create(FunctionType::get(e.ir.getVoidTy(), types, false),
                       Function::ExternalLinkage, kernel.getName(), e.module);
  e.function->setConvergent();
  e.function->setDoesNotThrow();
  addLineTable(e, kernel);
  e.ir.SetInsertPoint(e.createBlock());
  e.setLocation(kernel.getLoc());
  for (auto [argument, parameter] :
       zip(kernel.getArguments(), e.function->args()))
    e.set(argument, argument.getType().isInteger(1)
                        ? e.ir.CreateIsNotNull(&parameter)
                        : &parameter);
}

/// Whether loops that multiply have the registers to keep their addresses.
/// Those of `wgmma` need few, and a producer that copies through pointers has
/// no registers to spare.
static bool mayHoist(mlir::func::FuncOp kernel, const Settings &settings) {
  constexpr unsigned kAddressRegisters = 16;
  bool multiplies = false, isExcluded = false;
  kernel.walk([&](mlir::Operation *op) {
    std::optional<Product> product = Product::match(op, settings.getChip());
    multiplies |= product && product->instruction;
    isExcluded |= product ? product->isAsync() && !product->usesTensorMemory()
                          : isa<block::AsyncCopyOp>(op) &&
                                settings.getPlan().getProducerWarps();
  });
  return multiplies && !isExcluded &&
         countRegisters(kernel, Workload(kernel, settings)).inLoops +
                 kAddressRegisters <=
             settings.getPlan().getRegisters();
}

std::unique_ptr<Module> tegula::lowerToLLVM(mlir::func::FuncOp kernel,
                                            const Settings &settings,
                                            LLVMContext &context,
                                            LaunchPlan &plan) {
  if (failed(verifyKernel(kernel, settings, Form::Explicit)))
    return nullptr;
  auto module = std::make_unique<Module>(kernel.getName(), context);
  Emitter e(settings, *module, plan);
  e.isa->prepareModule(*module);
  planLaunch(e, kernel);
  createFunction(e, kernel);
  if (mayHoist(kernel, settings))
    e.function->addFnAttr("tegula-may-hoist");

  unsigned warps = settings.getWarps(kernel);
  unsigned maxRegisters =
      settings.getPlan().getCapped() ? settings.getPlan().getRegisters() : 0;
  for (block::RolesOp roles : kernel.getOps<block::RolesOp>()) {
    warps = countWarps(roles);
    if (unsigned atEntry = getRegistersAtEntry(roles))
      maxRegisters = atEntry;
  }
  unsigned gang = settings.getPlan().getGang();
  plan.threads = warps * gang / e.spread * e.chip.warpSize;
  e.isa->prepareKernel(*e.function, plan, maxRegisters);

  Value *thread = e.isa->getThreadId();
  if (e.spread > 1) {
    thread =
        e.ir.CreateAdd(thread, e.ir.CreateMul(e.isa->clusters->getClusterRank(),
                                              e.ir.getInt32(plan.threads)));
    BasicBlock *meeting = e.createBlock();
    e.beforeMeeting = e.ir.CreateBr(meeting);
    e.ir.SetInsertPoint(meeting);
    // A block's memory exists only once it runs.
    e.isa->clusters->syncCluster(false);
  }
  e.role = {.warps = warps,
            .registers = std::min(
                maxRegisters ? maxRegisters : e.chip.registersPerThread,
                e.chip.registersPerMultiprocessor / plan.threads),
            .thread = thread,
            .warp = e.isa->makeUniform(
                e.ir.CreateLShr(thread, Log2_32(e.chip.warpSize)))};
  if (gang > 1) {
    e.member = std::exchange(e.role.warp, e.ir.getInt32(0));
    e.role.thread = e.ir.CreateAnd(thread, e.chip.warpSize - 1);
  }
  e.emitBlock(kernel.front());
  e.ir.CreateRetVoid();
  e.debug.finalize();
  if (settings.getOptions().isChild && e.chip.launchesKernels)
    defineLauncher(e);
  return e.hasFailed ? nullptr : std::move(module);
}
