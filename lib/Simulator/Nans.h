// Traces a NaN to where it began. A NaN has bits to spare, so while the check
// is on they hold its origin, and it takes that along wherever it is moved.

#ifndef TEGULA_SIMULATOR_NANS_H
#define TEGULA_SIMULATOR_NANS_H

#include "Floats.h"
#include "Memory.h"

namespace tegula::simulator {

/// Returns `result`. If that is a NaN, it has the origin of an operand, or else
/// this step becomes its origin.
uint64_t traceNan(Warp &warp, unsigned lane, uint64_t result,
                  FloatFormat format, llvm::ArrayRef<uint64_t> operands,
                  FloatFormat operandFormat);
/// The same for an element of a matrix product, which was computed as `exact`.
uint64_t traceNanOfProduct(Warp &warp, unsigned lane, uint64_t result,
                           FloatFormat format, double exact);

/// These concern arguments that are arrays of floats.
void markLoadedNans(Warp &warp, unsigned lane, const Place &place, void *value);
void refuseStoredNans(Warp &warp, unsigned lane, const Place &place,
                      const void *value);

} // namespace tegula::simulator

#endif
