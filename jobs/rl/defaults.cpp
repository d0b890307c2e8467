#include "drover/jobs/rl/defaults.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/core/random.h"
#include "drover/jobs/rl/rl_flags.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/rl/policy/policy.h"

namespace drover {
namespace {

/// The algorithms for which something holds.
std::string those_that(const std::function<bool(const rl::Algorithm&)>& holds) {
  std::vector<std::string> names = rl::algorithms().names();
  std::erase_if(names, [&](const std::string& name) { return !holds(rl::algorithms().at(name)); });
  return names.empty() ? "" : format_list(names);
}

/// Pixels are costly to learn from twice. A table of states is cheap to replay, and a policy
/// gradient may settle there before it has explored.
std::string algorithm_for(const RlConfig& config, const rl::Spaces& spaces) {
  if (spaces.has_pixels()) return "impala";
  const bool remembers = config.model.find("lstm") != std::string::npos;
  return spaces.tabular && spaces.discrete() && !remembers ? "dqn" : "ppo";
}

std::string model_for(const rl::Spaces& spaces) {
  constexpr std::size_t kSmallestBoard = 6;
  if (spaces.has_pixels()) return "shallow";
  const bool board = std::min(spaces.frame.height, spaces.frame.width) >= kSmallestBoard;
  return board ? "board" : "dense:64,tanh,dense:64,tanh";
}

/// Of the flags that every algorithm reads.
Settings common_defaults(const RlConfig& config, const rl::Spaces& spaces) {
  const bool first = config.policy_version == 1;
  const bool image = spaces.frame.is_image;
  const bool normalised = config.chose("normalise") ? config.normalises_rewards : !first;
  Settings usual{
      {"model", model_for(spaces)},
      {"value-network", first || image ? "shared" : "separate"},
      {"normalise", first ? "none" : "all"},
      {"reward-clip", spaces.stack > 1 ? "1" : "0"},
      {"reward-scale", normalised || image ? "1" : "0.1"},
      {"initial-deviation", "1"},
      {"l2", "0"},
      {"epsilon", "auto"},
      {"env-steps", spaces.has_pixels() ? "10000000" : "1000000"},
      {"envs-per-actor", std::to_string(environment_options(config, config.env, 0, 0, {}).count)}};
  if (spaces.stack > 1) usual["frame-size"] = std::to_string(spaces.frame.width);
  return usual;
}

void refuse_others_flags(const RlConfig& config, const std::string& algorithm,
                         const Settings& usual, const rl::Spaces& spaces) {
  for (const auto& entry : config.settings) {
    const std::string& flag = entry.first;
    if (usual.contains(flag) || !config.chose(flag)) continue;
    const std::string readers = those_that(
        [&](const rl::Algorithm& other) { return other.defaults(spaces).contains(flag); });
    refuse_if(!readers.empty(),
              fmt::format("--{} is not a setting of {}; leave it out, or use --algorithm {}", flag,
                          algorithm, readers));
  }
}

/// Of the flags that most algorithms read, refuses any that was changed to no effect.
void refuse_idle_flags(const RlConfig& config, const Settings& usual) {
  const rl::Algorithm& algorithm = rl::algorithms().at(config.algorithm);
  const bool pushes = algorithm.flow == rl::Flow::gradients;
  const std::map<std::string, bool> idle{
      {"gamma", algorithm.whole_episodes},
      {"reward-clip", algorithm.whole_episodes},
      {"reward-scale", algorithm.whole_episodes},
      {"initial-deviation", algorithm.greedy || config.policy().single_head},
      {"queue", algorithm.flow != rl::Flow::streaming},
      {"max-lag", pushes},
      {"learner-slowdown", pushes}};
  const Settings defaults = rl_flags().with_defaults(usual);
  for (const auto& [flag, unused] : idle) {
    refuse_if(
        unused && parse_real(setting(config.settings, flag)) != parse_real(setting(defaults, flag)),
        fmt::format("--{} has no effect on {} with this policy; leave it out", flag,
                    config.algorithm));
  }
}

void refuse_unsuited(const RlConfig& config, const rl::Spaces& spaces, const Model& model) {
  if (!rl::algorithms().at(config.algorithm).replays) return;
  const std::string others = those_that([](const rl::Algorithm& other) { return !other.replays; });
  refuse_if(
      !spaces.discrete(),
      fmt::format("{} needs an action that is a single choice, but {} has {}; use --algorithm {}",
                  config.algorithm, printable(config.env.name), spaces.describe_actions(), others));
  refuse_if(model.state_size() > 0,
            fmt::format("{} replays single steps, so it cannot train an lstm; use --algorithm {}",
                        config.algorithm, others));
}

/// A step moves each output in proportion to the inputs that it has.
double lr_factor(const Model& plain, const rl::Spaces& spaces) {
  if (spaces.frame.is_image) return 1;
  std::size_t widest = 64;
  for (const Model::Stage& stage : plain.stages())
    widest = std::max(widest, stage.layer->output_shape().size());
  return 64 / static_cast<double>(widest);
}

}  // namespace

RlConfig suit_to(const RlConfig& config, const rl::Spaces& spaces, int actors) {
  const std::string name =
      config.algorithm.empty() ? algorithm_for(config, spaces) : config.algorithm;
  const rl::Algorithm& algorithm = rl::algorithms().at(name);
  Settings usual = rl::overriding(common_defaults(config, spaces), algorithm.defaults(spaces));
  refuse_others_flags(config, name, usual, spaces);
  usual["algorithm"] = name;
  const Model plain(rl::design_policy(
      {config.chose("model") ? config.model : usual["model"], config.bias}, spaces));
  if (plain.state_size() >
      0) {  // An lstm is slow on few sequences, and learns most from the value.
    usual["value-network"] = "shared";
    if (usual.contains("epochs")) usual["minibatch"] = "256";
  }
  if (config.steps) usual.erase("env-steps");
  if (algorithm.flow == rl::Flow::on_policy) {  // Every actor plays a part of each batch.
    const std::int64_t all = actors * static_cast<std::int64_t>(config.env.count);
    const std::int64_t least = std::max(parse_integer(usual["batch"]).value(), all);
    usual["batch"] = std::to_string(
        round_up(ceil_div(least, config.learners), static_cast<std::int64_t>(config.env.count)));
  }

  Settings settings = config.settings;
  for (const auto& [flag, text] : usual) {
    if (!config.chose(flag)) settings[flag] = text;
  }
  const RlConfig suited = rl_flags().configure(settings);
  refuse_idle_flags(suited, usual);
  refuse_unsuited(suited, spaces, plain);
  if (!config.lr)
    settings["lr"] = fmt::format("{:.2g}", suited.lr.value() * lr_factor(plain, spaces));
  return rl_flags().configure(settings);
}

}  // namespace drover
