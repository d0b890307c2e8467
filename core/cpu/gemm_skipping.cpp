#include "drover/core/cpu/gemm_skipping.h"

#include <array>

#include "drover/core/cpu/sparse_row.h"

namespace drover::cpu {
namespace {

// One row of `c` is summed at a time, from a panel of `b` that stays in the L1 cache.
constexpr std::size_t kPackets = 8;
constexpr std::size_t kWidth = kPackets * kLanes;
constexpr std::size_t kDepth = 6400 / kWidth;
constexpr std::size_t kRows = 128;

/// A product of at most kRows by kDepth.
void multiply_block(const Gemm& g) {
  std::array<std::array<Nonzero, kDepth>, kRows> lists;
  std::array<std::span<const Nonzero>, kRows> rows;
  alignas(64) std::array<float, kDepth * kWidth> panel;
  for (std::size_t i = 0; i < g.m; ++i) {
    rows[i] = list_nonzeros(g.a.at(i, 0), g.a.column_stride, g.k, kWidth, lists[i].data());
  }
  for (std::size_t j = 0; j < g.n; j += kWidth) {
    pack<kWidth>(g.b.from(0, j), g.k, kWidth, panel.data());
    for (std::size_t i = 0; i < g.m; ++i) {
      float* c = g.c + i * g.c_stride + j;
      for (std::size_t line = 0; line < kWidth; line += 16) {
        __builtin_prefetch(c + 2 * g.c_stride + line, 1);
      }
      multiply_row<kPackets>(rows[i], panel.data(), g.addend.from(i, j).values, c);
    }
  }
}

}  // namespace

std::size_t columns_worth_skipping(const Gemm& gemm) {
  const std::size_t columns = gemm.n / kWidth * kWidth;
  if (columns == 0 || gemm.k < 32 || gemm.m < 16) return 0;
  // Against the dense product's time: a nonzero costs about 1.3, and finding it 3 packets' worth.
  const double cost =
      1.3 * density(gemm.a, gemm.m, gemm.k) + 3.0 * kLanes / static_cast<double>(columns);
  return cost < 1 ? columns : 0;
}

void multiply_skipping(const Gemm& gemm) {
  const std::size_t blocks = ceil_div(gemm.m, kRows);
  const std::size_t slabs = ceil_div(gemm.k, kDepth);
  for (std::size_t block = 0; block < blocks; ++block) {
    const Gemm rows = gemm.part(even_part(gemm.m, blocks, block), {0, gemm.n});
    for (std::size_t slab = 0; slab < slabs; ++slab) {
      multiply_block(rows.slab(even_part(gemm.k, slabs, slab)));
    }
  }
}

}  // namespace drover::cpu
