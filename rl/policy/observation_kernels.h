#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"
#include "drover/rl/envs/spaces.h"
#include "drover/rl/policy/distributions.h"

namespace drover::rl {

/// No normalised observation or reward is further than this from 0.
inline constexpr float kMostDeviations = 10;

/// The frames of each row of a batch.
struct ChosenFrames {
  const std::byte* frames;
  const std::uint32_t* places;  ///< [row, stack], oldest first.
  std::size_t frame_bytes;
  std::size_t stack;

  template <class Value>
  DROVER_HOST_DEVICE const Value* at(std::size_t row, std::size_t age, std::size_t offset) const {
    return reinterpret_cast<const Value*>(frames + places[row * stack + age] * frame_bytes +
                                          offset);
  }
};

/// Where a network's inputs go.
struct Inputs {
  float* values;
  std::size_t width;
  const float* mean;  ///< Null unless they are normalised.
  const float* inverse_deviation;

  DROVER_HOST_DEVICE void set(std::size_t row, std::size_t column, float x) const {
    if (mean != nullptr) {
      x = (x - mean[column]) * inverse_deviation[column];
      x = x > kMostDeviations ? kMostDeviations : x;
      x = x < -kMostDeviations ? -kMostDeviations : x;
    }
    values[row * width + column] = x;
  }
};

/// Makes inputs of some values of each row's newest frame. It runs on [row, value].
template <class Value>
struct ObserveKernel {
  ChosenFrames chosen;
  Inputs inputs;
  std::size_t offset;  ///< In the frame.
  std::size_t first_column;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t j) const {
    const auto x = static_cast<float>(chosen.at<Value>(row, chosen.stack - 1, offset)[j]);
    inputs.set(row, first_column + j, sizeof(Value) == 1 ? x * (1.0F / 255) : x);
  }
};

/// Makes inputs of stacked frames, as their channels. It runs on [row, pixel].
struct StackKernel {
  ChosenFrames chosen;
  Inputs inputs;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t pixel) const {
    const auto channel = [&](std::size_t age) {
      const auto grey = static_cast<float>(chosen.at<std::uint8_t>(row, age, 0)[pixel]);
      inputs.set(row, pixel * kFrameStack + age, grey * (1.0F / 255));
    };
    channel(0);  // As a loop, this would keep the one over pixels from being vectorised.
    channel(1);
    channel(2);
    channel(3);
  }
};

/// It runs on [row, logit].
struct MaskKernel {
  ChosenFrames chosen;
  std::size_t offset;  ///< Of the mask, in the frame.
  float* outputs;
  std::size_t width;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t j) const {
    if (chosen.at<std::uint8_t>(row, chosen.stack - 1, offset)[j] == 0)
      outputs[row * width + j] = kForbidden;
  }
};

}  // namespace drover::rl
