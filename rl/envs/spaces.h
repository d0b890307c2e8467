#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "drover/workers/data/shape.h"

namespace drover::rl {

/// What an environment shows, and what it can be told.
struct Spaces {
  Shape frame;
  bool bytes = false;     ///< A frame's values are bytes, to be divided by 255; or else floats.
  std::size_t stack = 1;  ///< The frames in an observation: 1, or kFrameStack for a grey screen.

  std::size_t choices = 0;  ///< Of a discrete action. With 0, it is numbers
  std::vector<float> low;   ///< between these, which may be infinite.
  std::vector<float> high;

  static Spaces screen(std::size_t side, std::size_t choices);

  bool operator==(const Spaces&) const = default;

  std::size_t frame_bytes() const { return frame.size() * (bytes ? 1 : sizeof(float)); }
  Shape observation() const {
    return {frame.channels * stack, frame.height, frame.width, frame.is_image};
  }
  bool discrete() const { return choices > 0; }
  /// In floats.
  std::size_t action_size() const { return discrete() ? 1 : low.size(); }
  /// Of a network: the policy's, and then the value.
  std::size_t outputs() const { return (discrete() ? choices : 2 * low.size()) + 1; }

  /// "observations of 4x84x84 bytes, and one of 6 actions"
  std::string describe() const;
};

}  // namespace drover::rl
