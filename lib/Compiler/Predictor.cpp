#include "tegula/Compiler/Predictor.h"

#include "tegula/Lowering/Lowering.h"
#include "tegula/Model/Predict.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace tegula;

struct Predictor::State {
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> planned;
  std::optional<LaunchModel> model;
};

Predictor::Predictor() : state(std::make_unique<State>()) {}
Predictor::~Predictor() = default;

static Predictor::Stack getStack(Location location) {
  Predictor::Stack stack;
  for (FileLineColRange at : getCallStack(location))
    stack.emplace_back(at.getFilename().str(), at.getStartLine(),
                       at.getStartColumn());
  return stack;
}

llvm::Expected<std::unique_ptr<Predictor>>
Predictor::create(std::string_view plannedIR, std::string_view blockIR,
                  const Resources &resources, const LaunchValues &launch,
                  function_ref<std::string(int64_t, int64_t)> read) {
  std::unique_ptr<Predictor> predictor(new Predictor());
  State &state = *predictor->state;
  state.context.loadDialect<block::BlockDialect>();
  std::string problem;
  ScopedDiagnosticHandler handler(&state.context, [&](Diagnostic &diagnostic) {
    problem = diagnostic.str();
  });
  // The compiler has verified what it wrote.
  ParserConfig config(&state.context, /*verifyAfterParse=*/false);
  state.planned = parseSourceString<ModuleOp>(plannedIR, config);
  OwningOpRef<ModuleOp> lowered = parseSourceString<ModuleOp>(blockIR, config);
  if (!state.planned || !lowered)
    return llvm::createStringError("the kernel's IR cannot be read: " +
                                   problem);
  state.model.emplace(*state.planned->getOps<func::FuncOp>().begin(),
                      *lowered->getOps<func::FuncOp>().begin(), resources,
                      launch, read);
  return predictor;
}

Prediction Predictor::predict(const Calibration &calibration, Remedy remedy,
                              const std::vector<Stack> &places) const {
  return state->model->predict(calibration, remedy, [&](Location location) {
    return llvm::is_contained(places, getStack(location));
  });
}

std::vector<Predictor::Stack> Predictor::listGuesses() const {
  std::vector<Stack> stacks;
  for (Operation *loop : state->model->getProfile().guessed)
    stacks.push_back(getStack(loop->getLoc()));
  return stacks;
}
