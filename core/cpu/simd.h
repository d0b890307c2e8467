#pragma once

#include <Eigen/Core>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "drover/core/cpu/gemm.h"

// What the matrix products and convolutions share: Eigen's SIMD packets, and panels made of them.
namespace drover::cpu {

namespace simd = Eigen::internal;
using Packet = simd::packet_traits<float>::type;
inline constexpr std::size_t kLanes = simd::packet_traits<float>::size;

inline constexpr bool kHas32Registers = EIGEN_ARCH_DEFAULT_NUMBER_OF_REGISTERS >= 32;

/// A block of a product, [Rows, Packets * kLanes], that is summed in the vector registers.
template <std::size_t Rows, std::size_t Packets>
class Sums {
 public:
  [[gnu::always_inline]] Sums() {
    for_each([](std::size_t, std::size_t, Packet& sum) { sum = simd::pset1<Packet>(0); });
  }

  /// Adds the outer product of a column of `a` and a row of `b`, whose packets are `b_stride`
  /// apart.
  [[gnu::always_inline]] void add(const float* a, std::size_t a_stride, const float* b,
                                  std::size_t b_stride) {
    for_each([&](std::size_t i, std::size_t j, Packet& sum) {
      sum = simd::pmadd(simd::pset1<Packet>(a[i * a_stride]), simd::pload<Packet>(b + j * b_stride),
                        sum);
    });
  }

  /// Calls visit(row, packet, sum).
  template <class Visit>
  [[gnu::always_inline]] void for_each(const Visit& visit) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (std::size_t j = 0; j < Packets; ++j) visit(i, j, sums_[i][j]);
    }
  }

 private:
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): std::array would drop Packet's vector attributes.
  Packet sums_[Rows][Packets];
};

/// Floats whose packets do not straddle cache lines.
class Packed {
 public:
  explicit Packed(std::size_t size) : floats_(size + kLine) {}

  float* data() {
    return floats_.data() +
           (-reinterpret_cast<std::uintptr_t>(floats_.data()) / sizeof(float)) % kLine;
  }

 private:
  static constexpr std::size_t kLine = 16;
  std::vector<float> floats_;
};

/// Copies b[depth, width] to an aligned panel[depth, Width], padded with zeros. With `Ahead`, it
/// also starts to fetch the panel to the right: fresh weights are far away.
template <std::size_t Width, bool Ahead = true>
void pack(Strided b, std::size_t depth, std::size_t width, float* panel) {
  if (width < Width) std::fill_n(panel, depth * Width, 0.0F);
  std::size_t done = 0;
  if (width == Width && b.column_stride == 1) {
    for (; done < depth; ++done) {
      const float* row = b.at(done, 0);
      for (std::size_t j = 0; j < Width; j += kLanes) {
        if constexpr (Ahead) __builtin_prefetch(row + Width + j, 0, 2);
        simd::pstore(panel + done * Width + j, simd::ploadu<Packet>(row + j));
      }
    }
  } else if (width % kLanes == 0 && b.row_stride == 1) {
    for (; done + kLanes <= depth; done += kLanes) {
      for (std::size_t first = 0; first < width; first += kLanes) {
        simd::PacketBlock<Packet, kLanes> block;
        for (std::size_t j = 0; j < kLanes; ++j) {
          block.packet[j] = simd::ploadu<Packet>(b.at(done, first + j));
        }
        simd::ptranspose(block);
        for (std::size_t p = 0; p < kLanes; ++p) {
          simd::pstore(panel + (done + p) * Width + first, block.packet[p]);
        }
      }
    }
  }
  for (; done < depth; ++done) {
    for (std::size_t j = 0; j < width; ++j) panel[done * Width + j] = *b.at(done, j);
  }
}

}  // namespace drover::cpu
