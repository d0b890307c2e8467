#include "drover/jobs/runtime/policy_flags.h"

#include <cmath>

#include "drover/jobs/runtime/shared_flags.h"

namespace drover {
namespace {

void set_normalisation(PolicyConfig& c, V v) {
  c.normalises_observations = v.is("all") || v.is("observations");
  c.normalises_rewards = v.is("all") || v.is("rewards");
  if (!c.normalises() && !v.is("none")) v.refuse("all, observations, rewards or none");
}

}  // namespace

rl::PolicyOptions PolicyConfig::policy() const {
  return {.model = model,
          .bias = bias,
          .single_head = policy_version == 1 && !separate_value,
          .separate_value = separate_value,
          .normalises = normalises_observations,
          .log_deviation = static_cast<float>(std::log(initial_deviation))};
}

rl::EnvironmentOptions PolicyConfig::suited(rl::EnvironmentOptions options) const {
  options.flat = policy_version == 1;
  options.masks = action_masks.value_or(policy_version > 1);
  return options;
}

const FlagTable<PolicyConfig>& policy_design_flags() {
  static const FlagTable<PolicyConfig> flags{
      {"Policy",
       {{"model", "MODEL", "auto",
         "shallow, deep, board, mlp:W,W..., or a list of layers, in which lstm:W gives memory; "
         "auto "
         "is dense:64,tanh,dense:64,tanh, or shallow for images, or board for small grids",
         [](PolicyConfig& c, V v) { c.model = v.text(); }},
        training_flag("no-bias"),
        {"value-network", "KIND", "auto",
         "separate gives the value a copy of --model, and shared only a head; auto is separate for "
         "vectors",
         [](PolicyConfig& c, V v) {
           if (!v.is("separate") && !v.is("shared")) v.refuse("separate or shared");
           c.separate_value = v.is("separate");
         }},
        {"normalise", "WHAT", "auto",
         "By running statistics that all actors share: all, observations, rewards or none; auto is "
         "all",
         set_normalisation},
        {"initial-deviation", "X", "auto", "Of continuous actions, whose bounds are -1 and 1",
         [](PolicyConfig& c, V v) {
           if ((c.initial_deviation = v.at_least(0.02)) > 50) v.refuse("at most 50");
         }},
        {"action-masks", "on|off", "auto",
         "Heed an action_mask in the observation or in info, or action_masks(); auto is on",
         [](PolicyConfig& c, V v) { c.action_masks = v.boolean(); }},
        {"policy-version", "N", "2",
         "1, which drover impala defaults to, has one plain network with a head for the spreads, "
         "flattens boards and Dicts, and by default neither normalises nor masks",
         [](PolicyConfig& c, V v) { c.policy_version = static_cast<int>(v.integer(1, 2)); }}}}};
  return flags;
}

Settings complete_policy_settings(Settings stored) {
  if (stored.contains("env"))
    stored.merge(Settings{{"algorithm", "impala"}, {"policy-version", "1"}});
  return stored;
}

}  // namespace drover
