// A register-tiled product on Eigen's SIMD packets. Eigen's own product allocates and repacks both
// operands on each call, which a batch of 128 rows cannot repay. Here `a` is read where it lies.
#include "drover/core/cpu/gemm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "drover/core/cpu/simd.h"

namespace drover::cpu {
namespace {

// A tile's sums, one row of the panel and one value of `a` fill the vector registers.
constexpr std::size_t kTileRows = kHas32Registers ? 8 : 6;
constexpr std::size_t kTileColumns = 2 * kLanes;
constexpr std::size_t kPanelDepth = 4608 / kTileColumns;  // A panel of `b` stays in the L1 cache,
constexpr std::size_t kBlockFloats = 1 << 16;             // and a block of `a` in L2.

/// c[Rows, Packets * kLanes] = addend + a[Rows, depth] panel.
template <std::size_t Rows, std::size_t Packets>
void tile(const Strided& a, const float* panel, std::size_t depth, const Addend& addend, float* c,
          std::size_t c_stride) {
  // A gradient was last read on the server's core.
  for (std::size_t i = 0; i < Rows; ++i) __builtin_prefetch(c + i * c_stride, 1);
  Sums<Rows, Packets> sums;
  const float* column = a.values;
#pragma GCC unroll 4
  for (std::size_t p = 0; p < depth; ++p, column += a.column_stride, panel += Packets * kLanes)
    sums.add(column, a.row_stride, panel, kLanes);

  sums.for_each([start = addend, c, c_stride](std::size_t i, std::size_t j, Packet sum) {
    if (start.values != nullptr)
      sum = simd::padd(sum, simd::ploadu<Packet>(start.from(i, j * kLanes).values));
    simd::pstoreu(c + i * c_stride + j * kLanes, sum);
  });
}

/// kTiles<Packets>[r - 1] handles r rows.
template <std::size_t Packets>
constexpr auto kTiles = []<std::size_t... I>(std::index_sequence<I...>) {
  return std::array{&tile<I + 1, Packets>...};
}
(std::make_index_sequence<kTileRows>());

/// A product that is at most one panel deep, and Packets wide.
template <std::size_t Packets>
void multiply_panel(const Gemm& g) {
  constexpr std::size_t kWidth = Packets * kLanes;
  alignas(64) std::array<float, kPanelDepth * kWidth> panel;
  pack<kWidth>(g.b, g.k, g.n, panel.data());

  for (std::size_t i = 0, rows = 0; i < g.m; i += rows) {
    // A tile of one or two rows cannot keep the multipliers busy, so the last two share the rest.
    const std::size_t left = g.m - i;
    rows = left <= kTileRows ? left : std::min(kTileRows, ceil_div(left, 2));
    const Addend addend = g.addend.from(i, 0);
    float* c = g.c + i * g.c_stride;
    if (g.n == kWidth) {
      kTiles<Packets>[rows - 1](g.a.from(i, 0), panel.data(), g.k, addend, c, g.c_stride);
      continue;
    }
    std::array<float, kTileRows * kWidth> full;  // A whole tile would overrun `c`.
    kTiles<Packets>[rows - 1](g.a.from(i, 0), panel.data(), g.k, {}, full.data(), kWidth);
    for (std::size_t r = 0; r < rows; ++r) {
      for (std::size_t j = 0; j < g.n; ++j) {
        const float start = addend.values == nullptr ? 0 : addend.values[r * addend.stride + j];
        c[r * g.c_stride + j] = full[r * kWidth + j] + start;
      }
    }
  }
}

}  // namespace

void multiply_dense(const Gemm& gemm) {
  const std::size_t slabs = std::max<std::size_t>(1, ceil_div(gemm.k, kPanelDepth));
  const std::size_t blocks = ceil_div(gemm.m * (gemm.k / slabs + 1), kBlockFloats);
  for (std::size_t block = 0; block < blocks; ++block) {
    const Range rows = even_part(gemm.m, blocks, block, kTileRows);
    for (std::size_t slab = 0; slab < slabs; ++slab) {
      const Gemm terms = gemm.slab(even_part(gemm.k, slabs, slab));
      for (std::size_t j = 0; j < gemm.n; j += kTileColumns) {
        const Gemm panel = terms.part(rows, {j, std::min(gemm.n, j + kTileColumns)});
        (panel.n > kLanes ? multiply_panel<2> : multiply_panel<1>)(panel);
      }
    }
  }
}

void finish_product(Epilogue epilogue, float* product, std::size_t rows, std::size_t columns,
                    std::size_t stride) {
  if (epilogue.bias.empty() && !epilogue.relu) return;
  const float* bias = epilogue.bias.empty() ? nullptr : epilogue.bias.address();
  const float floor = epilogue.relu ? 0 : -INFINITY;
  for (std::size_t i = 0; i < rows; ++i, product += stride) {
#pragma omp simd
    for (std::size_t j = 0; j < columns; ++j) {
      const float sum = product[j] + (bias == nullptr ? 0 : bias[j]);
      product[j] = sum < floor ? floor : sum;
    }
  }
}

}  // namespace drover::cpu
