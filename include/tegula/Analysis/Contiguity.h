// Proves how integers and pointers vary within a tile. Questions are asked only
// where an answer would change the code, so each guard is one that matters.
//
// `bits` names bits of an element's index; a *run* is a set of elements whose
// indices differ only there.

#ifndef TEGULA_ANALYSIS_CONTIGUITY_H
#define TEGULA_ANALYSIS_CONTIGUITY_H

#include "tegula/Analysis/Ranges.h"
#include "tegula/Analysis/Settings.h"

#include <map>

namespace tegula {

class Contiguity {
public:
  enum class Start : uint8_t {
    /// Each run starts at a multiple of its length.
    Aligned,
    Anywhere,
    /// Some runs may even be broken. This is only good for guessing.
    Mostly,
  };

  explicit Contiguity(const Settings &settings) : settings(settings) {}

  /// Each run holds one value.
  Proof isConstant(mlir::Value value, Index bits);
  /// Each run counts up by one; pointers by one element.
  Proof countsUp(mlir::Value value, Index bits, Start start);
  /// Every element is a multiple of a power of two; pointers in bytes.
  Proof isMultiple(mlir::Value value, int64_t factor);
  /// What setting one bit of the index adds, if that is a constant.
  std::optional<int64_t> getStep(mlir::Value value, Index bit);

  Ranges ranges;

private:
  using Question = llvm::function_ref<Proof(mlir::Value)>;
  using Key = std::tuple<void *, int, int64_t>;

  Proof answer(mlir::Value value, int kind, int64_t detail, Question ask,
               llvm::function_ref<Proof(mlir::Operation *)> inspect);
  Proof proveConstant(mlir::Operation *op, Index bits);
  Proof proveCounting(mlir::Operation *op, Index bits, Start start);
  Proof proveMultiple(mlir::Operation *op, int64_t factor);
  /// No run of `counter` has a multiple of `step` inside it.
  Proof staysBetweenMultiples(mlir::Value counter, mlir::Value step,
                              Index bits);

  const Settings &settings;
  std::map<Key, Proof> answers;
  std::vector<Key> history;
  llvm::DenseMap<std::pair<mlir::Value, Index>, std::optional<int64_t>> steps;
};

} // namespace tegula

#endif
