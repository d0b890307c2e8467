#pragma once

#include <cstdint>
#include <limits>
#include <utility>

#include "drover/core/pinned_array.h"
#include "drover/rl/actor_learner/rollout.h"

namespace drover::rl {

/// Rewards as the learner sees them: clipped, and then scaled.
struct RewardShaping {
  float clip = std::numeric_limits<float>::infinity();
  float scale = 1;
};

/// An array that is filled on the host, and then read on a device.
template <class T>
class Staged : Immovable {
 public:
  Staged(Device& device, std::size_t capacity) : array_(device, capacity) {}

  /// Makes it longer, and returns the new part.
  std::span<T> extend(std::size_t count) {
    return array_.host().subspan(std::exchange(size_, size_ + count), count);
  }
  std::size_t size() const { return size_; }
  void clear() { size_ = 0; }

  void upload(Lane& lane) const { array_.upload(lane, {0, size_}); }
  DeviceSpan<const T> on_device() const { return array_.on_device().first(size_); }

 private:
  PinnedArray<T> array_;
  std::size_t size_ = 0;
};

/// The trajectories behind one update, gathered from rollouts of any width.
class TrajectoryBatch {
 public:
  /// `form` has the batch's own count of trajectories.
  TrajectoryBatch(Device& device, Rollout::Form form, RewardShaping shaping);

  const Rollout::Form& form() const { return form_; }
  std::size_t room() const { return form_.trajectories - endings.size() / form_.steps; }
  void add(const Rollout& rollout, Range trajectories);
  void clear();
  /// For the arithmetic that is called next. Leave the batch alone until the lane has finished.
  void upload(Lane& lane) const;

  Staged<std::byte> frames;
  Staged<std::uint32_t>
      observations;  ///< [trajectory, step + 1, Spaces::stack], as places in `frames`.
  Staged<float> actions, log_mus, rewards;
  Staged<Ending> endings;
  Staged<std::uint32_t> final_observations;  ///< Of truncated episodes,
  Staged<std::uint32_t> final_transitions;   ///< and where each of those was cut.

 private:
  std::uint32_t add_frames(std::span<const std::byte> more);

  Rollout::Form form_;
  RewardShaping shaping_;
};

}  // namespace drover::rl
