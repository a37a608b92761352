#include "tegula/Analysis/Remarks.h"

#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace tegula;

/// A condition in the words of the kernel's source.
static std::string spell(const Expression &condition, func::FuncOp kernel) {
  llvm::Regex word("(arg|begin|end)([0-9]+)|wrap32");
  std::string text = condition.str(), spelled;
  StringRef rest = text;
  for (SmallVector<StringRef, 3> parts; word.match(rest, &parts);) {
    spelled += rest.take_front(parts[0].begin() - rest.begin());
    rest = rest.drop_front(parts[0].end() - rest.begin());
    unsigned index = 0;
    if (parts[2].getAsInteger(10, index))
      continue;
    auto loc = dyn_cast<NameLoc>(kernel.getArgument(index).getLoc());
    std::string name = loc ? loc.getName().str() : "arg" + parts[2].str();
    spelled += parts[1] == "arg" ? name : (parts[1] + "(" + name + ")").str();
  }
  return spelled + rest.str();
}

/// What a caller can do to meet a condition that has been spelled.
static std::string advise(StringRef condition) {
  constexpr std::pair<const char *, const char *> kAdvice[] = {
      {"^([[:alnum:]_]+) == 1$",
       "pass an array that is contiguous along this axis, so that `\\1` is 1"},
      {"^([^=<|&]+) % ([0-9]+) == 0$",
       "pad or align the arrays so that `\\1` is a multiple of \\2"},
      {"^.*end\\(([[:alnum:]_]+)\\) <= begin\\(([[:alnum:]_]+)\\).*$",
       "give `\\1` and `\\2` storages of their own"},
  };
  for (auto [pattern, advice] : kAdvice)
    if (llvm::Regex form(pattern); form.match(condition))
      return form.sub(advice, condition);
  return "a launch that meets this condition gets a faster variant";
}

/// Whether the op only runs where a promise that opens the other arm of a
/// branch would be false.
static bool isFallback(Operation *op) {
  auto branch = op->getParentOfType<scf::IfOp>();
  if (!branch)
    return false;
  auto hint = dyn_cast<tile::HintOp>(branch.thenBlock()->front());
  return (hint && hint.getLoc() == hint.getSource().getLoc() &&
          branch.getElseRegion().isAncestor(op->getParentRegion())) ||
         isFallback(branch);
}

void tegula::remarkOn(Operation *op, const Twine &message, const Twine &help) {
  if (!isFallback(op))
    emitRemark(op->getLoc(), message).attachNote() << kHelp << help;
}

void tegula::remarkOnMiss(Operation *op, const Settings &settings,
                          const Proof &proof, const Twine &consequence,
                          StringRef otherwise, StringRef help) {
  for (const Expression &condition : proof.getConditions()) {
    if (settings.holds(Proof::when(condition)))
      continue;
    std::string text = spell(condition, op->getParentOfType<func::FuncOp>());
    if (settings.getOptions().isChild)
      return remarkOn(op, consequence + ": a child cannot count on " + text,
                      "state it with tl.multiple_of, or pass a tl.constexpr");
    return remarkOn(op, consequence + ": this launch does not have " + text,
                    advise(text));
  }
  remarkOn(op, consequence + ": " + otherwise, help);
}
