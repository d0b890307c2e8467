#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/rl/rl_config.h"
#include "drover/jobs/rl/rl_placement.h"
#include "drover/rl/actor_learner/actor.h"
#include "drover/rl/actor_learner/learner.h"

namespace drover {

/// A job of reinforcement learning with nothing left open. Every rank derives the same one.
struct RlPlan {
  RlPlan(const RlConfig& asked, RlPlacement roles, JobInfo found);

  JobInfo job_info;
  RlConfig config;  ///< With the defaults that suit the environment.
  RlPlacement placement;
  rl::Algorithm algorithm;
  Model model;
  Sharding sharding;
  rl::Setup setup;
  rl::Cost cost;
  std::optional<Participation> participation;  ///< Unless every actor plays all the time.
  std::size_t credits;                         ///< From each learner to each actor.
  std::int64_t max_lag;
  rl::Budget budget;
  Learning learning;
  Seconds report_period;

  int learners() const { return static_cast<int>(placement.learners().size()); }
  int actors() const { return static_cast<int>(placement.actors.size()); }

  /// Episodes with more random actions than this are no measure of the policy.
  double most_scored_epsilon() const;

  rl::Learner::Options learner(int number) const;
  rl::Actor::Options actor(int number) const;

  /// Of a new run.
  Manifest manifest() const;
  /// Bytes at the peak, roughly, without those of a Python process.
  double memory_of(int rank) const;
  /// What the user is told before the run.
  std::string banner(const std::vector<Location>& ranks,
                     const std::vector<std::string>& device_notices) const;
};

}  // namespace drover
