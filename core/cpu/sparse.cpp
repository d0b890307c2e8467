#include "drover/core/cpu/sparse.h"

#include <algorithm>
#include <array>
#include <cassert>

#include "drover/core/cpu/gemm.h"
#include "drover/core/cpu/simd.h"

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

/// Rows are shuffled, so the hardware cannot guess the next.
void prefetch_row(const SparseMatrix& a, std::size_t i) {
  constexpr std::size_t kLine = 64 / sizeof(float);
  const std::uint64_t* start = a.starts.address() + a.rows.address()[i];
  for (std::uint64_t entry = start[0]; entry < start[1]; entry += kLine) {
    __builtin_prefetch(a.columns.address() + entry);
    __builtin_prefetch(a.values.address() + entry);
  }
}

float dot_row(const SparseMatrix& a, std::size_t i, const float* weights) {
  const std::uint64_t* start = a.starts.address() + a.rows.address()[i];
  const std::uint32_t* columns = a.columns.address();
  const float* values = a.values.address();
  std::array<float, 4> sums{};  // So that each addition need not wait for the last.
  std::uint64_t entry = start[0];
  for (; entry + sums.size() <= start[1]; entry += sums.size()) {
    for (std::size_t j = 0; j < sums.size(); ++j)
      sums[j] += values[entry + j] * weights[columns[entry + j]];
  }
  for (; entry < start[1]; ++entry) sums[0] += values[entry] * weights[columns[entry]];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void add_scaled(float scale, const float* from, float* to, std::size_t count) {
  const Packet scales = simd::pset1<Packet>(scale);
  std::size_t j = 0;
  for (; j + kLanes <= count; j += kLanes)
    simd::pstoreu(
        to + j, simd::pmadd(scales, simd::ploadu<Packet>(from + j), simd::ploadu<Packet>(to + j)));
  for (; j < count; ++j) to[j] += scale * from[j];
}

/// out[n] = row `i` of `a`, times weights[:, n]. The sums stay in registers, and the last packet
/// overlaps the one before, which suits a few packets.
void multiply_narrow(const SparseMatrix& a, std::size_t i, const float* weights, std::size_t n,
                     float* out) {
  for (std::size_t next = 0; next < n; next += kLanes) {
    const std::size_t j = std::min(next, n - kLanes);
    Packet sum = simd::pset1<Packet>(0);
    for_each_entry(a, i, [&](std::size_t k, float value) {
      sum = simd::pmadd(simd::pset1<Packet>(value), simd::ploadu<Packet>(weights + k * n + j), sum);
    });
    simd::pstoreu(out + j, sum);
  }
}

double cycles_per_row(const SparseMatrix& a, std::size_t width) {
  const double entries =
      static_cast<double>(a.values.size()) / static_cast<double>(a.starts.size());
  return entries * (2 + static_cast<double>(width) / 8);
}

}  // namespace

void multiply(const Team& team, const SparseMatrix& a, const Matrix& b, Epilogue epilogue,
              Floats product) {
  assert(!b.is_transposed);
  const std::size_t n = b.columns;
  const float* weights = b.values.address();
  const ConstFloats bias = epilogue.bias;
  const bool narrow =
      n >= kLanes && n <= 5 * kLanes && bias.empty() && !epilogue.relu;  // Embeddings.
  team.split(a.rows.size(), cycles_per_row(a, n), 1, [&](Range rows) {
    for (std::size_t i = rows.begin; i < rows.end; ++i) {
      float* out = product.address() + i * n;
      if (narrow) {
        multiply_narrow(a, i, weights, n, out);
        continue;
      }
      if (i + 6 < rows.end) __builtin_prefetch(a.starts.address() + a.rows.address()[i + 6]);
      if (i + 2 < rows.end) prefetch_row(a, i + 2);
      for (std::size_t j = 0; j < n; ++j) out[j] = bias.empty() ? 0 : bias.address()[j];
      if (n == 1) {
        *out += dot_row(a, i, weights);
      } else {
        for_each_entry(
            a, i, [&](std::size_t k, float value) { add_scaled(value, weights + k * n, out, n); });
      }
      if (epilogue.relu) finish_product({{}, true}, out, 1, n, n);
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
      if (n == 1 && mine.size() == height) {  // Linear and logistic models, on one thread.
        for_each_entry(a, i,
                       [&, scale = *row](std::size_t k, float value) { out[k] += scale * value; });
        continue;
      }
      for_each_entry(a, i, [&](std::size_t k, float value) {
        if (k >= mine.begin && k < mine.end) add_scaled(value, row, out + k * n, n);
      });
    }
  });
}

}  // namespace drover::cpu
