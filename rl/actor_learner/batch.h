#pragma once

#include <algorithm>
#include <limits>
#include <optional>

#include "drover/rl/actor_learner/rollout.h"
#include "drover/rl/actor_learner/staged.h"
#include "drover/rl/policy/observation_kernels.h"
#include "drover/rl/policy/policy_network.h"

namespace drover::rl {

/// Rewards as the learner sees them: clipped, normalised, and then scaled.
struct RewardShaping {
  float clip = std::numeric_limits<float>::infinity();
  float scale = 1;
  std::optional<float> normaliser;

  float clipped(float reward) const { return std::clamp(reward, -clip, clip); }
  float operator()(float reward) const {
    if (!normaliser) return scale * clipped(reward);
    return scale * std::clamp(*normaliser * clipped(reward), -kMostDeviations, kMostDeviations);
  }
};

/// Sequences of observations, all of one length, whose frames lie elsewhere.
class Sequences {
 public:
  Sequences(Device& device, const Rollout::Form& form, std::size_t capacity, std::size_t length);

  std::size_t length() const { return length_; }
  std::size_t size() const { return places.size() / (length_ * stack_); }
  /// Adds one that starts at a row of some others. If the policy remembers, that must be a first.
  void add(const Sequences& others, std::size_t row);
  void clear();
  void upload(Lane& lane) const;
  Observed part(const Staged<std::byte>& frames, Range sequences) const;

  Staged<std::uint32_t> places;   ///< As in Observed.
  Staged<std::uint8_t> restarts;  ///< These two are as in Recurrence.
  Staged<float> states;

 private:
  std::size_t length_, stack_, state_size_;
};

/// The trajectories behind some updates, gathered from rollouts of any width.
class TrajectoryBatch {
 public:
  /// `form` has the batch's own count of trajectories.
  TrajectoryBatch(Device& device, Rollout::Form form);

  const Rollout::Form& form() const { return form_; }
  std::size_t room() const { return form_.trajectories - endings.size() / form_.steps; }
  void add(const Rollout& rollout, Range trajectories, const RewardShaping& shaping);
  void clear();
  void upload(Lane& lane) const;

  Staged<std::byte> frames;
  Sequences observations;  ///< Each has one more than its trajectory has steps.
  Staged<float> actions, log_mus, rewards;
  Staged<Ending> endings;
  Sequences final_observations;             ///< Of truncated episodes,
  Staged<std::uint32_t> final_transitions;  ///< and where each of those was cut.

 private:
  std::uint32_t add_frames(std::span<const std::byte> more);

  Rollout::Form form_;
};

}  // namespace drover::rl
