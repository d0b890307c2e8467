// In the transposed product, many rows add to one output at once. Atomic sums of floats would
// depend on their order, so these are sums of 64-bit integers, which do not. Each row of the output
// has a unit of its own, a power of two that is about 2^-40 of its largest term.
#include <bit>
#include <cmath>
#include <cstdint>

#include "drover/core/cuda/launch.cuh"
#include "drover/core/cuda/sparse.h"

namespace drover::cuda {
namespace {

struct SparseRows {
  const std::uint64_t* starts;
  const std::uint32_t* columns;
  const float* values;
  const std::uint32_t* rows;

  explicit SparseRows(const SparseMatrix& a)
      : starts(a.starts.address()),
        columns(a.columns.address()),
        values(a.values.address()),
        rows(a.rows.address()) {}

  __device__ std::uint64_t begin(std::size_t i) const { return starts[rows[i]]; }
  __device__ std::uint64_t end(std::size_t i) const { return starts[rows[i] + std::size_t{1}]; }
};

/// product = a b: gathers the rows of `b` that a row of `a` names.
struct Gather {
  SparseRows a;
  const float* b;
  const float* bias;
  float* product;
  std::size_t width;
  bool relu;

  __device__ void operator()(std::size_t i, std::size_t j) const {
    float sum = bias == nullptr ? 0 : bias[j];
    for (std::uint64_t e = a.begin(i), end = a.end(i); e < end; ++e)
      sum += a.values[e] * b[a.columns[e] * width + j];
    product[i * width + j] = relu && sum < 0 ? 0 : sum;
  }
};

struct FixedPoint {
  /// For each row of the output, the bits of its largest term's size. As integers, those rise with
  /// the size, through infinity to NaN.
  unsigned* bounds;
  unsigned long long* sums;
  int digits;  ///< Binary, of that term.

  __device__ float bound(std::size_t row) const { return __uint_as_float(bounds[row]); }
  __device__ int shift(std::size_t row) const {
    return digits + 126 - static_cast<int>(bounds[row] >> 23U);
  }
};

struct FindBounds {
  SparseRows a;
  const float* b;
  std::size_t width;
  FixedPoint fixed;

  __device__ void run(std::size_t i, auto lanes) const {
    // A sum bounds them as a maximum would, and keeps a NaN.
    const float most = lanes.sum(width, [&](std::size_t j) { return fabsf(b[i * width + j]); });
    const std::uint64_t first = a.begin(i);
    lanes.for_each(a.end(i) - first, [&](std::size_t e) {
      atomicMax(&fixed.bounds[a.columns[first + e]],
                __float_as_uint(fabsf(a.values[first + e] * most)));
    });
  }
};

/// On [row of `a` and share of its entries, column of `b`].
struct Scatter {
  static constexpr std::size_t kShares = 32;

  SparseRows a;
  const float* b;
  std::size_t width;
  FixedPoint fixed;

  __device__ void operator()(std::size_t share, std::size_t j) const {
    const std::size_t i = share / kShares;
    for (std::uint64_t e = a.begin(i) + share % kShares, end = a.end(i); e < end; e += kShares) {
      const std::size_t row = a.columns[e];
      if (!std::isfinite(fixed.bound(row))) continue;
      const float term = ldexpf(a.values[e] * b[i * width + j], fixed.shift(row));
      atomicAdd(&fixed.sums[row * width + j], static_cast<unsigned long long>(llrintf(term)));
    }
  }
};

struct TakeSums {
  FixedPoint fixed;
  float* product;
  std::size_t width;

  __device__ void operator()(std::size_t row, std::size_t j) const {
    const std::size_t i = row * width + j;
    const float bound = fixed.bound(row);
    if (bound == 0 || !std::isfinite(bound)) {  // Most rows have no term.
      product[i] = bound;
      return;
    }
    product[i] =
        ldexpf(static_cast<float>(static_cast<long long>(fixed.sums[i])), -fixed.shift(row));
    fixed.sums[i] = 0;
  }
};

/// With room to spare, because a table's batches differ in size.
template <class T>
DeviceSpan<T> grown(Device& device, DeviceArray<T>& array, std::size_t size) {
  if (array.span().size() < size) array = {device, size + size / 4};
  return array.span().first(size);
}

}  // namespace

void SparseProducts::multiply(const SparseMatrix& a, const Matrix& b, Epilogue epilogue,
                              Floats product) {
  const float* bias = epilogue.bias.empty() ? nullptr : epilogue.bias.address();
  launch(
      context_,
      Gather{SparseRows(a), b.values.address(), bias, product.address(), b.columns, epilogue.relu},
      a.rows.size(), b.columns);
}

void SparseProducts::multiply_transposed(const SparseMatrix& a, const Matrix& b, Floats product) {
  constexpr int kRepeatBits = 12;  // Hashed features may repeat in a row.
  const std::size_t width = b.columns;
  const std::size_t rows = a.rows.size();
  const DeviceSpan<unsigned> bounds = grown(device_, bounds_, product.size() / width);
  const FixedPoint fixed{bounds.address(), grown(device_, sums_, product.size()).address(),
                         63 - kRepeatBits - static_cast<int>(std::bit_width(rows))};
  device_.zero(bounds_.span());  // All of it, so that the call is the same for every batch.
  launch(context_, FindBounds{SparseRows(a), b.values.address(), width, fixed}, rows);
  launch(context_, Scatter{SparseRows(a), b.values.address(), width, fixed},
         rows * Scatter::kShares, width);
  launch(context_, TakeSums{fixed, product.address(), width}, bounds.size(), width);
}

}  // namespace drover::cuda
