#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"

namespace drover::rl {

/// The grey frames in an observation of a screen, which show what is moving.
inline constexpr std::size_t kFrameStack = 4;

/// Makes observations of chosen frames, as their channels. It runs on [observation, pixel].
struct StackKernel {
  const std::uint8_t* frames;
  const std::uint32_t* chosen;  ///< [observation, kFrameStack], oldest first.
  float* observations;
  std::size_t pixels;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t pixel) const {
    const auto grey = [&](std::size_t age) {
      return static_cast<float>(frames[chosen[row * kFrameStack + age] * pixels + pixel]) *
             (1.0F / 255);
    };
    float* channels = observations + (row * pixels + pixel) * kFrameStack;
    channels[0] = grey(0);  // As a loop, this would keep the one over pixels from being vectorised.
    channels[1] = grey(1);
    channels[2] = grey(2);
    channels[3] = grey(3);
  }
};

}  // namespace drover::rl
