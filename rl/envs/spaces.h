#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "drover/core/arithmetic.h"
#include "drover/workers/data/shape.h"

namespace drover::rl {

/// The grey frames in an observation of a screen, which show what is moving.
inline constexpr std::size_t kFrameStack = 4;

/// What an environment shows, and what it can be told.
struct Spaces {
  Shape frame;
  bool bytes = false;     ///< A frame's values are bytes, to be divided by 255; or else floats.
  std::size_t stack = 1;  ///< The frames in an observation: 1, or kFrameStack for a grey screen.

  std::size_t choices = 0;  ///< Of a discrete action. With 0, it is numbers
  std::vector<float> low;   ///< between these, which may be infinite.
  std::vector<float> high;

  /// In place of `choices`, those of several discrete actions. Any numbers follow them.
  std::vector<std::size_t> parts;
  std::size_t extra = 0;  ///< Floats that follow an image in its frame.
  bool masked = false;    ///< A frame ends with a byte for each choice, which is 0 to forbid it.
  bool tabular = false;   ///< An observation is one of some states, and is one-hot.

  static Spaces screen(std::size_t side, std::size_t choices);
  bool operator==(const Spaces&) const = default;

  /// Where those lie in a frame, in bytes.
  std::size_t extra_offset() const { return round_up(main_bytes(), sizeof(float)); }
  std::size_t mask_offset() const { return extra_offset() + extra * sizeof(float); }
  std::size_t frame_bytes() const {
    if (!masked && extra == 0) return main_bytes();
    return mask_offset() + (masked ? round_up(logits(), sizeof(float)) : 0);
  }

  /// Without the extra floats.
  Shape observation() const {
    return {frame.channels * stack, frame.height, frame.width, frame.is_image};
  }
  /// Whether it is an image, and no mere board.
  bool has_pixels() const {
    return frame.is_image && (stack > 1 || std::min(frame.height, frame.width) >= 20);
  }

  /// Whether an action is a single choice.
  bool discrete() const { return choices > 0; }
  /// The choices of each discrete part of an action.
  std::span<const std::size_t> categories() const {
    return discrete() ? std::span(&choices, 1) : std::span(parts);
  }
  std::size_t logits() const { return std::accumulate(parts.begin(), parts.end(), choices); }
  std::size_t numbers() const { return discrete() ? 0 : low.size(); }
  /// In floats.
  std::size_t action_size() const { return categories().size() + numbers(); }
  /// Of a network: the logits, the numbers' means, their spreads, and the value.
  std::size_t outputs() const { return logits() + 2 * numbers() + 1; }

  /// "observations of 4x84x84 bytes, and one of 6 actions"
  std::string describe() const;
  std::string describe_actions() const;

 private:
  std::size_t main_bytes() const { return frame.size() * (bytes ? 1 : sizeof(float)); }
};

}  // namespace drover::rl
