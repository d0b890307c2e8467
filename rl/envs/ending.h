#pragma once

#include <cstdint>

namespace drover::rl {

/// What a step did to its episode.
enum class Ending : std::uint8_t {
  none,
  terminated,  ///< It is over, and has no future value.
  truncated,   ///< A time limit cut it short, so its last observation still has a value.
  life_lost,   ///< It is over for the learner, but the game goes on.
};

/// If both are set, termination wins.
inline Ending ending_of(bool terminated, bool truncated) {
  return terminated ? Ending::terminated : truncated ? Ending::truncated : Ending::none;
}

inline bool resets(Ending ending) {
  return ending == Ending::terminated || ending == Ending::truncated;
}

}  // namespace drover::rl
