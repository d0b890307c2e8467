#pragma once

#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/flags.h"
#include "drover/rl/envs/environments.h"
#include "drover/rl/policy/policy.h"

/// What training and evaluating a policy must agree on.
namespace drover {

struct PolicyConfig : TrainingConfig {
  int policy_version = 0;
  std::optional<bool> action_masks;
  bool normalises_observations = false;
  bool normalises_rewards = false;
  bool separate_value = false;
  double initial_deviation = 1;

  bool normalises() const { return normalises_observations || normalises_rewards; }
  rl::PolicyOptions policy() const;
  /// Has environments give the spaces that this policy takes.
  rl::EnvironmentOptions suited(rl::EnvironmentOptions options) const;
};

const FlagTable<PolicyConfig>& policy_design_flags();

/// A checkpoint's settings, with those that Drover did not always store.
Settings complete_policy_settings(Settings stored);

}  // namespace drover
