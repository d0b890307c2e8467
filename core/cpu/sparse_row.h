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

/// Lists those of `count` values, `stride` apart, for a matrix whose rows are `pitch` apart. `out`
/// needs room for all of them.
inline std::span<const Nonzero> list_nonzeros(const float* values, std::size_t stride,
                                              std::size_t count, std::uint32_t pitch,
                                              Nonzero* out) {
  Nonzero* next = out;
#pragma GCC unroll 4
  for (std::uint32_t offset = 0; offset < count * pitch; offset += pitch, values += stride) {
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
