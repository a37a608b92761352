#include "Limits.h"

#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Products.h"

using namespace mlir;
using namespace tegula;

constexpr int kMaxNesting = 512;
constexpr int64_t kMaxValuesPerThread = 1 << 21;

LogicalResult tegula::checkNesting(StringRef text, MLIRContext &context) {
  SmallVector<char> closers;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      while (++at < text.size() && text[at] != '"')
        at += text[at] == '\\';
    } else if (text.substr(at).starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (text.substr(at).starts_with("->")) {
      ++at;
    } else if (size_t kind = StringRef("([{<").find(text[at]);
               kind != StringRef::npos) {
      closers.push_back(")]}>"[kind]);
    } else if (!closers.empty() && text[at] == closers.back()) {
      closers.pop_back();
    }
    if (closers.size() > kMaxNesting)
      return emitError(FileLineColLoc::get(
                 &context, "-", text.take_front(at).count('\n') + 1, 1))
             << "brackets nest more than " << kMaxNesting << " deep";
  }
  return success();
}

LogicalResult tegula::checkCodeSize(func::FuncOp kernel,
                                    const Settings &settings) {
  double threads = settings.getWarps(kernel) * settings.getChip().warpSize;
  double values = 0;
  auto count = [&](Operation *op) -> WalkResult {
    for (Type type : op->getResultTypes()) {
      double elements = 1;
      for (int64_t extent : tile::getShape(type))
        elements *= double(extent);
      if (auto dot = dyn_cast<tile::DotOp>(op);
          dot && listInstructions(dot, settings.getChip()).empty())
        elements *= double(dot.getLhs().getType().getShape().back());
      for (Operation *outer = op;
           (outer = outer->getParentOfType<scf::ForOp>());)
        elements *= countCopies(cast<scf::ForOp>(outer));
      values += elements / threads;
    }
    if (values <= kMaxValuesPerThread)
      return WalkResult::advance();
    return op->emitError() << "by here each thread would compute more than "
                           << kMaxValuesPerThread << " values";
  };
  return failure(kernel.walk(count).wasInterrupted());
}
