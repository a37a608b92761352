#include "Matrix.h"

#include "Nans.h"

using namespace llvm;
using namespace tegula::simulator;

double ElementType::decode(uint64_t bits) const {
  if (format)
    return format->decode(bits >> (width - format->getWidth()));
  return isSigned ? SignExtend64(bits, width)
                  : int64_t(bits & maskTrailingOnes<uint64_t>(width));
}

uint64_t ElementType::encode(double value) const {
  if (format)
    return format->encode(value);
  return saturates ? convertToInteger(value, width, isSigned)
                   : int64_t(value) & maskTrailingOnes<uint64_t>(width);
}

void Matrix::addProduct(const Matrix &a, const Matrix &b, double scale) {
  for (size_t row = 0; row < rows; ++row) {
    double *__restrict sums = &values[row * columns];
    for (size_t k = 0; k < a.columns; ++k) {
      double factor = scale * a.values[row * a.columns + k];
      const double *__restrict others = &b.values[k * columns];
      for (size_t column = 0; column < columns; ++column)
        sums[column] += factor * others[column];
    }
  }
}

Fragment::Fragment(Registers registers, unsigned registerWidth,
                   ElementType element, unsigned lanes, Position extents,
                   Placement placement)
    : registers(registers), registerWidth(registerWidth), element(element),
      extents(extents) {
  unsigned packing = registerWidth / element.width;
  for (unsigned reg = 0; reg < registers.size(); ++reg) {
    for (unsigned lane = 0; lane < lanes; ++lane) {
      for (unsigned j = 0; j < packing; ++j) {
        auto [row, column] = placement(lane, reg * packing + j);
        positions.emplace_back(row, column);
      }
    }
  }
}

Matrix Fragment::gather(Warp &warp) const {
  Matrix matrix(extents.row, extents.column);
  auto position = positions.begin();
  for (Register reg : registers)
    for (uint64_t bits : ArrayRef(warp[reg], warp.width))
      for (unsigned bit = 0; bit < registerWidth;
           bit += element.width, ++position)
        matrix(position->first, position->second) = element.decode(bits >> bit);
  return matrix;
}

void Fragment::scatter(Warp &warp, Matrix &matrix, ArrayRef<Register> targets,
                       uint64_t upperBits) const {
  bool tracesNans = warp.launch.options.checkNans && element.format;
  auto position = positions.begin();
  for (Register reg : targets) {
    for (unsigned lane = 0; lane < warp.width; ++lane) {
      uint64_t bits = upperBits;
      for (unsigned bit = 0; bit < registerWidth;
           bit += element.width, ++position) {
        double value = matrix(position->first, position->second);
        uint64_t encoded = element.encode(value);
        if (tracesNans) [[unlikely]]
          encoded =
              traceNanOfProduct(warp, lane, encoded, *element.format, value);
        bits |= encoded << bit;
      }
      warp[reg][lane] = bits;
    }
  }
}
