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

/// Copies b[depth, width] to an aligned panel[depth, Width], padded with zeros.
template <std::size_t Width>
void pack(Strided b, std::size_t depth, std::size_t width, float* panel) {
  std::size_t done = 0;
  if (width == Width && b.column_stride == 1) {
    for (; done < depth; ++done) {
      const float* row = b.at(done, 0);
      for (std::size_t j = 0; j < Width; j += kLanes) {
        __builtin_prefetch(row + Width + j, 0, 2);  // The next panel's: fresh weights are far away.
        simd::pstore(panel + done * Width + j, simd::ploadu<Packet>(row + j));
      }
    }
  } else if (width == Width) {
    for (; done + kLanes <= depth; done += kLanes) {
      for (std::size_t first = 0; first < Width; first += kLanes) {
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
  std::fill(panel + done * Width, panel + depth * Width, 0.0F);
  for (; done < depth; ++done) {
    for (std::size_t j = 0; j < width; ++j) panel[done * Width + j] = *b.at(done, j);
  }
}

}  // namespace drover::cpu
