#include "drover/core/cpu/gemm_skipping.h"

#include <array>
#include <bit>
#include <cstdint>

#include "drover/core/cpu/simd.h"
#include "drover/core/random.h"

namespace drover::cpu {
namespace {

// One row of `c` is summed at a time, in enough registers to hide a multiply's latency. Each
// multiply loads its operand, so the panel must stay in the L1 cache.
constexpr std::size_t kPackets = 8;
constexpr std::size_t kWidth = kPackets * kLanes;
constexpr std::size_t kDepth = 6400 / kWidth;
constexpr std::size_t kRows = 128;

/// One row's nonzeros, each with the place of its row in the panel.
struct Nonzeros {
  struct Entry {
    float value;
    std::uint32_t offset;
  };

  std::size_t count;
  std::array<Entry, kDepth> entries;

  void collect(const float* a, std::size_t stride, std::size_t depth) {
    Entry* next = entries.data();
#pragma GCC unroll 4
    for (std::uint32_t offset = 0; offset < depth * kWidth; offset += kWidth, a += stride) {
      const auto bits = std::bit_cast<std::uint32_t>(*a);  // No branch: it could not be predicted.
      *next = {std::bit_cast<float>(bits), offset};
      next += bits != 0 ? 1 : 0;
    }
    count = next - entries.data();
  }
};

void multiply_row(const Nonzeros& a, const float* panel, const float* addend, float* c) {
  Packet sums[kPackets];  // NOLINT(modernize-avoid-c-arrays): std::array drops vector attributes.
#pragma GCC unroll 8
  for (std::size_t j = 0; j < kPackets; ++j) {
    sums[j] =
        addend == nullptr ? simd::pset1<Packet>(0) : simd::ploadu<Packet>(addend + j * kLanes);
  }
  for (std::size_t e = 0; e < a.count; ++e) {
    const Packet value = simd::pset1<Packet>(a.entries[e].value);
    const float* b = panel + a.entries[e].offset;
#pragma GCC unroll 8
    for (std::size_t j = 0; j < kPackets; ++j) {
      sums[j] = simd::pmadd(value, simd::pload<Packet>(b + j * kLanes), sums[j]);
    }
  }
#pragma GCC unroll 8
  for (std::size_t j = 0; j < kPackets; ++j) simd::pstoreu(c + j * kLanes, sums[j]);
}

/// A product of at most kRows by kDepth.
void multiply_block(const Gemm& g) {
  std::array<Nonzeros, kRows> rows;
  alignas(64) std::array<float, kDepth * kWidth> panel;
  for (std::size_t i = 0; i < g.m; ++i) rows[i].collect(g.a.at(i, 0), g.a.column_stride, g.k);
  for (std::size_t j = 0; j < g.n; j += kWidth) {
    pack<kWidth>(g.b.from(0, j), g.k, kWidth, panel.data());
    for (std::size_t i = 0; i < g.m; ++i) {
      float* c = g.c + i * g.c_stride + j;
      for (std::size_t line = 0; line < kWidth; line += 16) {
        __builtin_prefetch(c + 2 * g.c_stride + line, 1);
      }
      multiply_row(rows[i], panel.data(), g.addend.from(i, j).values, c);
    }
  }
}

}  // namespace

std::size_t columns_worth_skipping(const Gemm& gemm) {
  constexpr std::size_t kSamples = 256;
  const std::size_t columns = gemm.n / kWidth * kWidth;
  if (columns == 0 || gemm.k < 32 || gemm.m < 16) return 0;
  std::size_t nonzeros = 0;
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    const std::uint64_t bits = random_bits(0, sample);
    nonzeros += *gemm.a.at((bits >> 32U) * gemm.m >> 32U, (bits & 0xffffffffU) * gemm.k >> 32U) != 0
                    ? 1
                    : 0;
  }
  // Against the dense product's time: a nonzero costs about 1.3, and finding it 3 packets' worth.
  const double cost =
      1.3 * static_cast<double>(nonzeros) / kSamples + 3.0 * kLanes / static_cast<double>(columns);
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
