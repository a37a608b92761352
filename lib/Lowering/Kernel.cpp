// A kernel's function and launch plan, and the walk over its ops.

#include "Ops.h"

#include "tegula/Analysis/Scratch.h"
#include "tegula/Lowering/Lowering.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;
namespace arith = mlir::arith;
namespace scf = mlir::scf;

constexpr unsigned kMaxRegisters = 255;

mlir::Operation *Emitter::emitBlock(mlir::Block &block) {
  auto countPrograms = [&](Value *blocks, unsigned axis) {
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
              tile::GatherOp, tile::HistogramOp, tile::AssemblyOp,
              tile::LaunchOp, tile::PrintOp, tile::AssertOp, block::ConvertOp,
              block::ShareOp, block::ReadOp, block::CopyOp, block::MultiplyOp,
              block::AwaitOp, block::ChannelOp, block::FillOp, block::WaitOp,
              block::ReleaseOp, block::RolesOp, block::StoreWindowOp,
              block::ExpectOp>([&](auto typed) { lower(*this, typed); })
        .Case<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp,
              tile::SplitOp>([&](auto) { lowerRearrangement(*this, &op); })
        .Case<tile::HintOp, block::ViewOp>(
            [&](auto same) { set(same, get(same.getSource())); })
        .Case([&](tile::ProgramIdOp id) {
          set(id, countPrograms(isa->getBlockId(id.getAxis()), id.getAxis()));
        })
        .Case([&](tile::NumProgramsOp count) {
          set(count, countPrograms(isa->getGridSize(count.getAxis()),
                                   count.getAxis()));
        })
        .Case([&](block::LaunchValueOp value) {
          set(value, function->getArg(parameters[value]));
        })
        .Case([&](tile::BarrierOp) { syncRole(); })
        .Case([](block::CopyWindowOp) { /* Its fill has started it. */ })
        .Default([&](mlir::Operation *) { lowerElementwise(*this, &op); });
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
  plan.sharedBytes = e.settings.getNumber(Settings::kSharedBytes);
  plan.guards = e.settings.getExpressions(Settings::kGuards);
  plan.missed = e.settings.getExpressions(Settings::kMissed);
  append_range(plan.parameters,
               map_range(kernel.getArguments(), describeParameter));

  for (auto [axis, extent] : enumerate(plan.grid))
    extent = Expression::leaf(Expression::Op::Grid, axis);
  plan.clusterSize = e.isPaired ? 2 : e.spread;
  Expression places =
      Expression::leaf(Expression::Op::Multiprocessors) / plan.clusterSize *
      int64_t(plan.clusterSize * e.settings.getNumber(Settings::kResident, 1));
  if (e.settings.getNumber(Settings::kPersistent))
    plan.grid = {minimum(plan.grid[0] * plan.grid[1] * plan.grid[2], places), 1,
                 1};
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
    if (isa<block::CopyWindowOp, block::StoreWindowOp>(op))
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

std::unique_ptr<Module> tegula::lowerToLLVM(mlir::func::FuncOp kernel,
                                            const Settings &settings,
                                            LLVMContext &context,
                                            LaunchPlan &plan) {
  auto module = std::make_unique<Module>(kernel.getName(), context);
  Emitter e(settings, *module, plan);
  e.isa->prepareModule(*module);
  planLaunch(e, kernel);
  createFunction(e, kernel);

  unsigned warps = settings.getWarps(kernel);
  unsigned maxRegisters = settings.getNumber(Settings::kMaxRegisters);
  for (block::RolesOp roles : kernel.getOps<block::RolesOp>()) {
    warps = countWarps(roles);
    maxRegisters = getRegistersAtEntry(roles);
  }
  plan.threads = warps / e.spread * e.chip.warpSize;
  e.isa->prepareKernel(*e.function, plan, maxRegisters);

  Value *thread = e.isa->getThreadId();
  if (e.spread > 1) {
    thread = e.ir.CreateAdd(thread,
                            e.ir.CreateMul(e.getExtensions().getClusterRank(),
                                           e.ir.getInt32(plan.threads)));
    BasicBlock *meeting = e.createBlock();
    e.beforeMeeting = e.ir.CreateBr(meeting);
    e.ir.SetInsertPoint(meeting);
    // A block's memory exists only once it runs.
    e.getExtensions().syncCluster(false);
  }
  e.role = {.warps = warps,
            .registers =
                std::min(maxRegisters ? maxRegisters : kMaxRegisters,
                         e.chip.registersPerMultiprocessor / plan.threads),
            .thread = thread,
            .warp = e.isa->makeUniform(
                e.ir.CreateLShr(thread, Log2_32(e.chip.warpSize)))};
  e.emitBlock(kernel.front());
  e.ir.CreateRetVoid();
  e.debug.finalize();
  if (e.settings.getNumber(Settings::kChild) && e.isa->getExtensions())
    defineLauncher(e);
  return e.hasFailed ? nullptr : std::move(module);
}
