#include "drover/jobs/rl/defaults.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/core/random.h"
#include "drover/jobs/rl/rl_flags.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/rl/policy/policy.h"

namespace drover {
namespace {

Settings usual_for(const rl::Spaces& spaces) {
  if (spaces.frame.is_image) {
    return {{"model", "shallow"},
            {"batch", "8"},
            {"reward-clip", spaces.stack > 1 ? "1" : "0"},
            {"reward-scale", "1"},
            {"env-steps", "10000000"}};
  }
  return {{"model", "dense:64,tanh,dense:64,tanh"},
          {"batch", "32"},

          {"reward-clip", "0"},
          {"reward-scale", "0.1"},
          {"env-steps", "2000000"}};
}

/// A step moves each output in proportion to the inputs that it has.
double usual_lr(const RlConfig& config, const rl::Spaces& spaces) {
  if (spaces.frame.is_image) return 0.001;
  const Model model(rl::design_policy(config.model, spaces, config.bias));
  std::size_t widest = 64;
  for (const Model::Stage& stage : model.stages())
    widest = std::max(widest, stage.layer->output_shape().size());
  return (spaces.discrete() ? 0.003 : 0.001) * 64 / static_cast<double>(widest);
}

}  // namespace

RlConfig suit_to(const RlConfig& config, const rl::Spaces& spaces) {
  Settings usual = usual_for(spaces);
  usual["entropy-cost"] = spaces.discrete() ? "0.01" : "0";
  usual["envs-per-actor"] = std::to_string(environment_options(config, config.env, 0, 0, {}).count);
  if (spaces.stack > 1) usual["frame-size"] = std::to_string(spaces.frame.width);
  if (config.steps) usual.erase("env-steps");

  Settings settings = config.settings;
  for (const auto& [flag, text] : usual) {
    if (!config.chose(flag)) settings[flag] = text;
  }
  if (!config.lr)
    settings["lr"] = fmt::format("{:.2g}", usual_lr(rl_flags().configure(settings), spaces));
  return rl_flags().configure(settings);
}

}  // namespace drover
