#pragma once

#include <map>
#include <vector>

#include "drover/core/pages.h"
#include "drover/core/random.h"
#include "drover/rl/actor_learner/batch.h"
#include "drover/rl/algorithms/dqn/double_q.h"
#include "drover/rl/algorithms/dqn/sum_tree.h"

namespace drover::rl {

/// Transitions that were drawn from a replay buffer, on their way to a device.
struct ReplayBatch {
  ReplayBatch(Device& device, const Rollout::Form& form, std::size_t capacity);
  void clear();

  std::vector<std::size_t> transitions;
  Staged<std::byte> frames;
  Sequences before, after;
  Staged<Replayed> steps;
};

/// A ring of the latest trajectories, whose transitions are drawn by their priorities (Schaul et
/// al., 2016). It holds frames as rollouts do, and not the observations that share them.
class Replay {
 public:
  struct Options {
    Rollout::Form form;  ///< With as many trajectories as it holds.
    float gamma;
    std::size_t n_step;
  };

  static double bytes_for(const Rollout::Form& form);
  explicit Replay(Options options);

  /// New transitions have the highest priority so far.
  void add(const Rollout& rollout, Range trajectories);
  /// Appends a minibatch, with one transition from each of `count` equal shares of the priority.
  void draw(std::size_t count, const RewardShaping& shaping, Random& random,
            ReplayBatch& batch) const;
  void set_error(std::size_t transition, float error);

 private:
  Replayed append(std::size_t transition, const RewardShaping& shaping, ReplayBatch& batch) const;

  Options options_;
  std::size_t trajectory_bytes_;
  Pages frames_;
  std::vector<float> choices_, rewards_;
  std::vector<Ending> endings_;
  std::map<std::size_t, std::vector<std::byte>> final_frames_;  // By transition.
  SumTree priorities_;
  double highest_priority_ = 1;
  std::size_t next_ = 0;
};

}  // namespace drover::rl
