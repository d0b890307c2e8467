#pragma once

#include <cstddef>

#include "drover/core/cpu/team.h"

namespace drover::cpu {

/// A matrix whose element (i, j) is at(i, j). One of the strides is 1.
struct Strided {
  const float* values;
  std::size_t row_stride;
  std::size_t column_stride;

  const float* at(std::size_t i, std::size_t j) const {
    return values + i * row_stride + j * column_stride;
  }
  Strided from(std::size_t i, std::size_t j) const { return {at(i, j), row_stride, column_stride}; }
  Strided transposed() const { return {values, column_stride, row_stride}; }
};

inline Strided row_major(const float* values, std::size_t columns) {
  return {values, columns, 1};
}

/// What a product is added to: rows `stride` apart, so that a stride of 0 repeats a bias.
struct Addend {
  const float* values = nullptr;  ///< Null means zero. May be the result itself.
  std::size_t stride = 0;
};

/// c[m, n] = addend + a[m, k] b[k, n].
struct Gemm {
  std::size_t m, n, k;
  Strided a, b;
  float* c;
  std::size_t c_stride;
  Addend addend;
};

/// On the calling thread.
void multiply(const Gemm& gemm);
/// On a team, with the same bits.
void multiply(const Team& team, const Gemm& gemm);

}  // namespace drover::cpu
