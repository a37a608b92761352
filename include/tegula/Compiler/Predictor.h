// Predicts the time of one launch from the IR that its compilation left.

#ifndef TEGULA_COMPILER_PREDICTOR_H
#define TEGULA_COMPILER_PREDICTOR_H

#include "tegula/Model/Prediction.h"
#include "tegula/Runtime/Expression.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace tegula {

class Predictor {
public:
  /// Files, lines and columns, the innermost call first.
  using Stack = std::vector<std::tuple<std::string, unsigned, unsigned>>;

  /// `read` gives the bytes between two addresses of an argument, or none. It
  /// is not kept.
  static llvm::Expected<std::unique_ptr<Predictor>>
  create(std::string_view plannedIR, std::string_view blockIR,
         const Resources &resources, const LaunchValues &launch,
         llvm::function_ref<std::string(int64_t, int64_t)> read);
  ~Predictor();

  /// The remedy is for the ops at `places`.
  Prediction predict(const Calibration &calibration, Remedy remedy,
                     const std::vector<Stack> &places) const;
  /// The loops whose lengths had to be guessed.
  std::vector<Stack> listGuesses() const;

private:
  struct State;
  Predictor();

  std::unique_ptr<State> state;
};

} // namespace tegula

#endif
