// A row times a matrix, at the cost of the row's nonzeros alone.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "drover/core/cpu/simd.h"
#include "drover/core/random.h"

namespace drover::cpu {

struct Nonzero {
  float value;
  std::uint32_t offset;  ///< Of the matrix's row that it multiplies.
};

/// Lists those of `count` values, for a matrix whose rows are `pitch` apart. `out`
/// needs room for all of them.
inline std::span<const Nonzero> list_nonzeros(const float* values, std::size_t count,
                                              std::uint32_t pitch, Nonzero* out) {
  Nonzero* next = out;
  std::uint32_t offset = 0;
#ifdef EIGEN_VECTORIZE_AVX512
  const __m512i lane = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
  const auto each = [](std::size_t number) { return _mm512_set1_epi32(static_cast<int>(number)); };
  const __m512i steps = _mm512_mullo_epi32(lane, each(pitch));
  for (; offset + 16 * pitch <= count * pitch; offset += 16 * pitch, values += 16) {
    const __m512i bits = _mm512_loadu_si512(values);
    const __mmask16 kept = _mm512_test_epi32_mask(bits, bits);
    const __m512i found = _mm512_maskz_compress_epi32(kept, bits);
    const __m512i offsets =
        _mm512_maskz_compress_epi32(kept, _mm512_add_epi32(steps, each(offset)));
    _mm512_storeu_si512(next, _mm512_permutex2var_epi32(found, low, offsets));
    _mm512_storeu_si512(next + 8, _mm512_permutex2var_epi32(found, high, offsets));
    next += std::popcount(kept);
  }
#endif
#pragma GCC unroll 4
  for (; offset < count * pitch; offset += pitch, ++values) {
    const auto bits =
        std::bit_cast<std::uint32_t>(*values);  // No branch: it could not be predicted.
    *next = {std::bit_cast<float>(bits), offset};
    next += bits != 0 ? 1 : 0;
  }
  return {out, next};
}

/// c[Packets * kLanes] = addend + row matrix, where a null addend is zero. It takes about 8 packets
/// to hide a multiply's latency. Each multiply loads its operand, so the matrix should lie in L1.
template <std::size_t Packets>
void multiply_row(std::span<const Nonzero> row, const float* matrix, const float* addend,
                  float* c) {
  Packet sums[Packets];  // NOLINT(modernize-avoid-c-arrays): std::array drops vector attributes.
#pragma GCC unroll 16
  for (std::size_t j = 0; j < Packets; ++j) {
    sums[j] =
        addend == nullptr ? simd::pset1<Packet>(0) : simd::ploadu<Packet>(addend + j * kLanes);
  }
  for (const Nonzero& entry : row) {
    const Packet value = simd::pset1<Packet>(entry.value);
    const float* b = matrix + entry.offset;
#pragma GCC unroll 16
    for (std::size_t j = 0; j < Packets; ++j) {
      sums[j] = simd::pmadd(value, simd::ploadu<Packet>(b + j * kLanes), sums[j]);
    }
  }
#pragma GCC unroll 16
  for (std::size_t j = 0; j < Packets; ++j) simd::pstoreu(c + j * kLanes, sums[j]);
}

/// The share of a[rows, columns] that is not zero, going by a sample.
inline double density(const Strided& a, std::size_t rows, std::size_t columns) {
  constexpr std::size_t kSamples = 256;
  std::size_t nonzeros = 0;
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    const std::uint64_t bits = random_bits(0, sample);
    const float value = *a.at((bits >> 32U) * rows >> 32U, (bits & 0xffffffffU) * columns >> 32U);
    nonzeros += value != 0 ? 1 : 0;
  }
  return static_cast<double>(nonzeros) / kSamples;
}

}  // namespace drover::cpu
