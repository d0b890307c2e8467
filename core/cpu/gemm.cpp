// A register-tiled product on Eigen's SIMD packets. Eigen's own product allocates and repacks both
// operands on each call, which a batch of 128 rows cannot repay. Here `a` is read where it lies.
#include "drover/core/cpu/gemm.h"

#include <Eigen/Core>

#include <algorithm>
#include <array>
#include <utility>

namespace drover::cpu {
namespace {

namespace simd = Eigen::internal;
using Packet = simd::packet_traits<float>::type;
constexpr std::size_t kLanes = simd::packet_traits<float>::size;

// A tile's sums, one row of the panel and one value of `a` fill the vector registers.
constexpr std::size_t kTileRows = EIGEN_ARCH_DEFAULT_NUMBER_OF_REGISTERS >= 32 ? 8 : 6;
constexpr std::size_t kTileColumns = 2 * kLanes;
constexpr std::size_t kPanelDepth = 4608 / kTileColumns;  // A panel of `b` stays in the L1 cache,
constexpr std::size_t kBlockFloats = 1 << 16;             // and a block of `a` in L2.

/// Copies b[depth, width] to panel[depth, kTileColumns], padded with zeros.
void pack(Strided b, std::size_t depth, std::size_t width, float* panel) {
  std::size_t done = 0;
  if (width == kTileColumns && b.column_stride == 1) {
    for (; done < depth; ++done) {
      std::copy_n(b.at(done, 0), kTileColumns, panel + done * kTileColumns);
    }
  } else if (width == kTileColumns) {
    for (; done + kLanes <= depth; done += kLanes) {
      for (std::size_t half = 0; half < kTileColumns; half += kLanes) {
        simd::PacketBlock<Packet, kLanes> block;
        for (std::size_t j = 0; j < kLanes; ++j) {
          block.packet[j] = simd::ploadu<Packet>(b.at(done, half + j));
        }
        simd::ptranspose(block);
        for (std::size_t p = 0; p < kLanes; ++p) {
          simd::pstore(panel + (done + p) * kTileColumns + half, block.packet[p]);
        }
      }
    }
  }
  std::fill(panel + done * kTileColumns, panel + depth * kTileColumns, 0.0F);
  for (; done < depth; ++done) {
    for (std::size_t j = 0; j < width; ++j) panel[done * kTileColumns + j] = *b.at(done, j);
  }
}

/// c[Rows, kTileColumns] = addend + a[Rows, depth] panel.
template <std::size_t Rows>
void tile(const Strided& a, const float* panel, std::size_t depth, const Addend& addend, float* c,
          std::size_t c_stride) {
  // NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop Packet's vector attributes.
  Packet left[Rows];
  Packet right[Rows];
  // NOLINTEND(modernize-avoid-c-arrays)
#pragma GCC unroll 8
  for (std::size_t i = 0; i < Rows; ++i) left[i] = right[i] = simd::pset1<Packet>(0);

  const float* column = a.values;
#pragma GCC unroll 4
  for (std::size_t p = 0; p < depth; ++p, column += a.column_stride, panel += kTileColumns) {
    const Packet b_left = simd::pload<Packet>(panel);
    const Packet b_right = simd::pload<Packet>(panel + kLanes);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Rows; ++i) {
      const Packet value = simd::pset1<Packet>(column[i * a.row_stride]);
      left[i] = simd::pmadd(value, b_left, left[i]);
      right[i] = simd::pmadd(value, b_right, right[i]);
    }
  }

  const Addend start = addend;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < Rows; ++i) {
    if (start.values != nullptr) {
      const float* row = start.values + i * start.stride;
      left[i] = simd::padd(left[i], simd::ploadu<Packet>(row));
      right[i] = simd::padd(right[i], simd::ploadu<Packet>(row + kLanes));
    }
    simd::pstoreu(c + i * c_stride, left[i]);
    simd::pstoreu(c + i * c_stride + kLanes, right[i]);
  }
}

/// kTiles[r - 1] handles r rows.
constexpr auto kTiles = []<std::size_t... I>(std::index_sequence<I...>) {
  return std::array{&tile<I + 1>...};
}
(std::make_index_sequence<kTileRows>());

Addend shifted(Addend addend, std::size_t i, std::size_t j) {
  if (addend.values != nullptr) addend.values += i * addend.stride + j;
  return addend;
}

Gemm submatrix(const Gemm& g, Range rows, Range columns) {
  return {rows.size(),
          columns.size(),
          g.k,
          g.a.from(rows.begin, 0),
          g.b.from(0, columns.begin),
          g.c + rows.begin * g.c_stride + columns.begin,
          g.c_stride,
          shifted(g.addend, rows.begin, columns.begin)};
}

/// A product that is at most one panel wide and deep.
void multiply_panel(const Gemm& g) {
  alignas(64) std::array<float, kPanelDepth * kTileColumns> panel;
  pack(g.b, g.k, g.n, panel.data());
  for (std::size_t i = 0; i < g.m; i += kTileRows) {
    const std::size_t rows = std::min(kTileRows, g.m - i);
    const Addend addend = shifted(g.addend, i, 0);
    float* c = g.c + i * g.c_stride;
    if (g.n == kTileColumns) {
      kTiles[rows - 1](g.a.from(i, 0), panel.data(), g.k, addend, c, g.c_stride);
      continue;
    }
    std::array<float, kTileRows * kTileColumns> full;  // A whole tile would overrun `c`.
    kTiles[rows - 1](g.a.from(i, 0), panel.data(), g.k, {}, full.data(), kTileColumns);
    for (std::size_t r = 0; r < rows; ++r) {
      for (std::size_t j = 0; j < g.n; ++j) {
        const float start = addend.values == nullptr ? 0 : addend.values[r * addend.stride + j];
        c[r * g.c_stride + j] = full[r * kTileColumns + j] + start;
      }
    }
  }
}

}  // namespace

void multiply(const Gemm& gemm) {
  const std::size_t slabs = std::max<std::size_t>(1, ceil_div(gemm.k, kPanelDepth));
  const std::size_t blocks = ceil_div(gemm.m * (gemm.k / slabs + 1), kBlockFloats);
  for (std::size_t block = 0; block < blocks; ++block) {
    const Range rows = even_part(gemm.m, blocks, block, kTileRows);
    for (std::size_t slab = 0; slab < slabs; ++slab) {
      const Range depth = even_part(gemm.k, slabs, slab);
      Gemm part = gemm;
      part.k = depth.size();
      part.a = gemm.a.from(0, depth.begin);
      part.b = gemm.b.from(depth.begin, 0);
      if (slab > 0) part.addend = {gemm.c, gemm.c_stride};
      for (std::size_t j = 0; j < gemm.n; j += kTileColumns) {
        multiply_panel(submatrix(part, rows, {j, std::min(gemm.n, j + kTileColumns)}));
      }
    }
  }
}

void multiply(const Team& team, const Gemm& gemm) {
  const double cycles = static_cast<double>(gemm.k) / kTileColumns;  // For each element of `c`.
  // Threads that share rows of `a` pack different panels, so cutting the columns repeats no work.
  if (gemm.n >= kTileColumns * team.size()) {
    team.split(gemm.n, cycles * static_cast<double>(gemm.m), kTileColumns, [&](Range columns) {
      multiply(submatrix(gemm, {0, gemm.m}, columns));
    });
  } else {
    team.split(gemm.m, cycles * static_cast<double>(gemm.n), kTileRows, [&](Range rows) {
      multiply(submatrix(gemm, rows, {0, gemm.n}));
    });
  }
}

}  // namespace drover::cpu
