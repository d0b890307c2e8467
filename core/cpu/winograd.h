#pragma once

#include <vector>

#include "drover/core/cpu/simd.h"
#include "drover/core/operands.h"

namespace drover::cpu {

/// The forward pass of a 3x3 convolution by Winograd's F(2x2, 3x3) (Lavin and Gray, 2016), which
/// makes each tile of 2x2 outputs with 16 multiplies for a channel and filter, instead of 36:
///   Y = A' [(G g G') * (B' d B)] A.
class Winograd {
 public:
  static bool suits(const Sliding& window, std::size_t filters);

  Winograd(Team team, const Sliding& window, std::size_t filters);

  /// As Convolution::forward.
  void forward(ConstFloats input, ConstFloats weights, ConstFloats bias, Floats output);

 private:
  struct Tile {
    std::size_t image, y, x;  // Of its first output.
  };
  struct Scratch {
    Packed inputs;    // B' d B, as [tile, cell, channel].
    Packed products;  // [tile, cell, filter]
  };

  Tile tile_at(std::size_t index) const;
  void transform_weights(const float* weights);
  void transform_input(const float* input, Tile tile, float* cells) const;
  void transform_output(const float* cells, const float* bias, Tile tile, float* output) const;

  Team team_;
  Sliding window_;
  std::size_t filters_;
  std::size_t tiles_across_, tiles_in_image_;
  Packed weights_;  // G g G', as [cell, channel, filter].
  std::vector<float> zeros_;
  std::vector<Scratch> scratch_;  // One for each thread.
};

}  // namespace drover::cpu
