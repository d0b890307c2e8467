#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "drover/rl/actor_learner/batch.h"
#include "drover/rl/actor_learner/losses.h"
#include "drover/rl/policy/env_runner.h"

/// What actors and learners ask of an algorithm.
namespace drover::rl {

/// Every algorithm's settings. Each reads its own, and the table of flags describes them.
struct Hyperparameters {
  float gamma = 0;
  float lambda = 1;
  float rho_bar = 0;
  float c_bar = 0;
  float baseline_cost = 0;
  float entropy_cost = 0;
  float clip_range = 0;
  std::size_t epochs = 1;
  std::size_t minibatch = 0;
  std::size_t replay_size = 0;
  std::size_t replay_start = 0;
  double replay_ratio = 0;
  std::size_t n_step = 1;
  std::size_t target_every = 0;
  double exploration = 0;
  float noise = 0;
};

/// What an algorithm's parts are made from.
struct Setup {
  Architecture policy;
  Rollout::Form rollout;  ///< What one actor plays.
  std::size_t batch = 0;  ///< Trajectories, for one learner.
  int learners = 1;
  Hyperparameters settings;
  RewardShaping rewards;
  std::uint64_t seed = 0;  ///< It differs between ranks, and between launches.

  Rollout::Form batch_form() const {
    return {rollout.spaces, batch, rollout.steps, rollout.state_size};
  }
};

/// The statistics that all ranks use, as the coordinator last gave them.
struct Normalisation {
  std::span<const float> buffers;
  std::optional<float> reward_factor;
};

/// Makes what an actor sends for one version of the weights.
class Collector : Immovable {
 public:
  /// Makes one step of the runner, with some weights.
  using Step = std::function<void(ConstFloats weights)>;

  virtual ~Collector() = default;
  virtual std::size_t most_bytes() const = 0;
  /// Returns how much of the message it used.
  virtual std::size_t collect(EnvRunner& runner, const Step& step, ConstFloats weights,
                              std::span<std::byte> message) = 0;
};

/// Where a trainer's gradients go: to a learner's replica, or to the servers.
class Updater : Immovable {
 public:
  virtual ~Updater() = default;
  virtual ConstFloats weights() const = 0;
  /// Makes one update, with the gradient that `write` gives. It may call `finished`, as Sequential
  /// does, and must do so if there are several learners.
  virtual void update(
      const std::function<void(Floats gradient, const Sequential::Finished& finished)>& write) = 0;

  /// Likewise, from the gradient of a network's outputs.
  void descend(Sequential& network) {
    update([&](Floats gradient, const auto& finished) { network.backward(gradient, finished); });
  }
};

/// Turns what actors send into updates: `add` until there is no room, `learn`, and `conclude`.
class Trainer : Immovable {
 public:
  virtual ~Trainer() = default;

  /// The trajectories that it needs before it can learn.
  virtual std::size_t room() const = 0;
  /// Takes some trajectories of a collector's message, and returns their steps.
  virtual std::int64_t add(std::span<std::byte> message, Range trajectories) = 0;
  /// It does not wait for the device.
  virtual void learn(Updater& updater, Lane& lane) = 0;
  /// Once the lane has finished: the losses of each trajectory that was added.
  virtual std::span<const Losses<float>> conclude() = 0;

  virtual void normalise(const Normalisation& normalisation) = 0;
};

/// How experience and weights go round.
enum class Flow : std::uint8_t {
  streaming,  ///< Actors play on while the learners learn.
  on_policy,  ///< They play one batch with each version of the weights, and then wait.
  gradients,  ///< There is no learner. Each actor has a trainer, and pushes to the servers.
};

/// What an algorithm does with each batch.
struct Cost {
  std::size_t updates = 1;
  std::size_t rows = 0;     ///< The most that its network takes at once.
  double replay_bytes = 0;  ///< That each learner keeps.
};

/// Flags as text, by their names.
using Defaults = std::map<std::string, std::string, std::less<>>;

inline Defaults overriding(Defaults usual, Defaults changes) {
  changes.merge(usual);
  return changes;
}

std::unique_ptr<Collector> make_rollout_collector(Device& device, const Setup& setup);

struct Algorithm {
  const char* loss;  ///< As a checkpoint names it.
  Flow flow;
  /// It must give every flag that this algorithm reads, and that others do not.
  Defaults (*defaults)(const Spaces& spaces);
  Cost (*cost)(const Setup& setup);
  std::unique_ptr<Trainer> (*make_trainer)(Device& device, const Setup& setup);
  std::unique_ptr<Collector> (*make_collector)(Device& device,
                                               const Setup& setup) = make_rollout_collector;
  bool greedy = false;  ///< Its outputs are no distribution to draw from.
  /// It learns the values of single choices, from transitions that have no order.
  bool replays = false;
  /// Each actor has one environment, and one learner compares the returns of all.
  bool whole_episodes = false;
};

template <class Concrete>
std::unique_ptr<Trainer> make_trainer(Device& device, const Setup& setup) {
  return std::make_unique<Concrete>(device, setup);
}

}  // namespace drover::rl
