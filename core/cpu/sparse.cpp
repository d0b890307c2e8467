#include "drover/core/cpu/sparse.h"

#include <algorithm>
#include <cassert>

namespace drover::cpu {
namespace {

/// Calls visit(column, value) for each entry of row `i`.
template <class Visit>
void for_each_entry(const SparseMatrix& a, std::size_t i, const Visit& visit) {
  const std::uint64_t* start = a.starts.address() + a.rows.address()[i];
  for (std::uint64_t entry = start[0]; entry < start[1]; ++entry) {
    visit(std::size_t{a.columns.address()[entry]}, a.values.address()[entry]);
  }
}

void add_scaled(float scale, const float* from, float* to, std::size_t count) {
#pragma omp simd
  for (std::size_t j = 0; j < count; ++j) to[j] += scale * from[j];
}

double cycles_per_row(const SparseMatrix& a, std::size_t width) {
  const double entries =
      static_cast<double>(a.values.size()) / static_cast<double>(a.starts.size());
  return entries * (2 + static_cast<double>(width) / 8);
}

}  // namespace

void multiply(const Team& team, const SparseMatrix& a, const Matrix& b, ConstFloats bias,
              Floats product) {
  assert(!b.is_transposed);
  const std::size_t n = b.columns;
  const float* weights = b.values.address();
  team.split(a.rows.size(), cycles_per_row(a, n), 1, [&](Range rows) {
    for (std::size_t i = rows.begin; i < rows.end; ++i) {
      float* out = product.address() + i * n;
      for (std::size_t j = 0; j < n; ++j) out[j] = bias.empty() ? 0 : bias.address()[j];
      if (n == 1) {  // Linear and logistic models: the sum stays in a register.
        float sum = 0;
        for_each_entry(a, i, [&](std::size_t k, float value) { sum += value * weights[k]; });
        *out += sum;
      } else {
        for_each_entry(
            a, i, [&](std::size_t k, float value) { add_scaled(value, weights + k * n, out, n); });
      }
    }
  });
}

void multiply_transposed(const Team& team, const SparseMatrix& a, const Matrix& b, Floats product) {
  assert(!b.is_transposed);
  const std::size_t n = b.columns;
  const std::size_t height = product.size() / n;
  const double cycles = cycles_per_row(a, n) * static_cast<double>(a.rows.size()) +
                        static_cast<double>(product.size()) / 8;
  // Each thread reads all of `a` and keeps what falls in its own rows, so that no two collide.
  team.split(height, cycles / static_cast<double>(height), 16, [&](Range mine) {
    float* out = product.address();
    std::fill(out + mine.begin * n, out + mine.end * n, 0.0F);
    for (std::size_t i = 0; i < a.rows.size(); ++i) {
      const float* row = b.values.address() + i * n;
      for_each_entry(a, i, [&](std::size_t k, float value) {
        if (k >= mine.begin && k < mine.end) add_scaled(value, row, out + k * n, n);
      });
    }
  });
}

}  // namespace drover::cpu
