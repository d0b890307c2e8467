#pragma once

#include <cstddef>

#include "cuda/emulator/streams.h"

namespace drover::emulator {

inline constexpr unsigned kTf32Bits = 10;
inline constexpr unsigned kBf16Bits = 7;
inline constexpr unsigned kFp32Bits = 23;

/// To so many bits of mantissa.
float rounded(float x, unsigned bits);

/// A column-major matrix as the product sees it, after any transposition.
struct Operand {
  const float* address;
  std::size_t rows, columns, leading;
  bool transposed = false;

  std::size_t stored_rows() const { return transposed ? columns : rows; }
  std::size_t extent() const {
    if (rows == 0 || columns == 0) return 0;
    return ((transposed ? rows : columns) - 1) * leading + stored_rows();
  }
  bool overlaps(const Operand& other) const {
    return extent() > 0 && address < other.address + other.extent() &&
           other.address < address + extent();
  }
  Operand flipped() const { return {address, columns, rows, leading, !transposed}; }
};

/// c = alpha a b + beta c + bias, and then perhaps a ReLU.
struct Product {
  Operand a, b, c;
  float alpha, beta;
  unsigned bits;
  const float* bias = nullptr;  ///< One for each row.
  bool relu = false;

  Node node() const;
};

}  // namespace drover::emulator
