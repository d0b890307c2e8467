#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "drover/core/pinned_array.h"
#include "drover/core/random.h"
#include "drover/rl/envs/environments.h"
#include "drover/rl/policy/policy_network.h"

namespace drover::rl {

/// A whole game, with its rewards as the environment paid them.
struct Episode {
  double total = 0;
  std::int64_t length = 0;
  std::int64_t environment = 0;
  double epsilon = 0;  ///< The share of its actions that were taken at random.
};

/// Plays a batch of environments with a policy: `decide`, then `step`, over and over.
class EnvRunner {
 public:
  struct Options {
    Architecture architecture;
    std::size_t count;
    std::uint64_t seed;
    bool greedy = false;  ///< Take the likeliest action, rather than draw one.
    std::vector<double>
        epsilons;  ///< If any, each environment's chance of a random choice instead.
  };

  /// It resets the environments.
  EnvRunner(Device& device, Environments& environments, Options options);

  void normalise(std::span<const float> buffers) { network_.normalise(buffers); }
  void decide(ConstFloats weights);
  /// Throws if an environment does, or gives a number that is not finite.
  void step();

  /// Frame `index` of an environment's observation, oldest first.
  std::span<const std::byte> frame(std::size_t environment, std::size_t index) const;

  /// What the policy remembers as it comes to that observation.
  std::span<float> state(std::size_t environment) const {
    return states_.host().subspan(environment * state_size_, state_size_);
  }

  // Of the last step, by environment.
  std::span<const float> actions() const { return actions_; }
  std::span<const float> log_probabilities() const { return log_probabilities_; }
  std::span<const float> rewards() const { return rewards_; }
  std::span<const Ending> endings() const { return endings_; }
  std::span<const std::byte> final_frame(std::size_t environment) const;
  std::span<const float> final_state(std::size_t environment) const {
    return std::span(final_states_).subspan(environment * state_size_, state_size_);
  }

  /// Those that have ended, until the caller clears them.
  std::vector<Episode>& episodes() { return episodes_; }

 private:
  void draw_actions();
  float random_choice(std::span<const float> logits);
  std::span<const float> bounded_actions();
  Range slot(std::size_t index) const;
  void begin_episode(std::size_t environment);
  void require_finite(std::span<const std::byte> frames) const;

  std::unique_ptr<Lane> lane_;
  Environments& environments_;
  const Spaces& spaces_;
  std::size_t count_;
  bool greedy_;
  std::vector<double> epsilons_;
  Random random_;
  PolicyNetwork network_;
  std::size_t state_size_;
  PinnedArray<float> states_;
  std::vector<float> final_states_;

  PinnedArray<std::byte> device_frames_;
  std::span<std::byte> frames_;  // [slot, environment], a ring of Spaces::stack slots.
  std::size_t oldest_ = 0;
  bool any_began_ = false;  // Otherwise only the newest slot has changed since the last decision.
  std::vector<std::uint32_t> chosen_;  // [oldest slot, environment, index]
  Mirror<std::uint32_t> device_chosen_;

  PinnedArray<float> landed_outputs_;
  std::span<float> outputs_;
  std::vector<float> actions_, bounded_, log_probabilities_, rewards_;
  std::vector<Ending> endings_;
  std::vector<std::byte> final_frames_;
  std::vector<Episode> running_, episodes_;
};

/// Plays until each environment has ended its share of some episodes, since taking the first to end
/// would favour short ones. `step` makes one step of the runner. Throws if an episode never ends.
std::vector<Episode> play_episodes(EnvRunner& runner, std::size_t count,
                                   const std::function<void()>& step);

}  // namespace drover::rl
