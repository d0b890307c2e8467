#pragma once

#include <cstddef>

#include "drover/core/cpu/team.h"
#include "drover/core/operands.h"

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

  Addend from(std::size_t i, std::size_t j) const {
    return {values == nullptr ? nullptr : values + i * stride + j, stride};
  }
};

/// c[m, n] = addend + a[m, k] b[k, n].
struct Gemm {
  std::size_t m, n, k;
  Strided a, b;
  float* c;
  std::size_t c_stride;
  Addend addend;

  /// The product that gives a part of `c`.
  Gemm part(Range rows, Range columns) const {
    return {rows.size(),
            columns.size(),
            k,
            a.from(rows.begin, 0),
            b.from(0, columns.begin),
            c + rows.begin * c_stride + columns.begin,
            c_stride,
            addend.from(rows.begin, columns.begin)};
  }

  /// The product that adds some terms of each sum. Slabs must be run in order.
  Gemm slab(Range terms) const {
    return {m,
            n,
            terms.size(),
            a.from(0, terms.begin),
            b.from(terms.begin, 0),
            c,
            c_stride,
            terms.begin == 0 ? addend : Addend{c, c_stride}};
  }
};

/// On the calling thread.
void multiply_dense(const Gemm& gemm);

/// Applies an epilogue to rows of a product that are `stride` apart.
void finish_product(Epilogue epilogue, float* product, std::size_t rows, std::size_t columns,
                    std::size_t stride);

}  // namespace drover::cpu
