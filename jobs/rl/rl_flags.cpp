#include "drover/jobs/rl/rl_flags.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "drover/jobs/checkpoint/sameness.h"
#include "drover/jobs/lifecycle/conflicts.h"
#include "drover/jobs/lifecycle/run_settings.h"
#include "drover/jobs/runtime/selection_flags.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/optim/optimizer.h"
#include "drover/rl/envs/environments.h"

namespace drover {
namespace {

FlagOf<TrainingConfig> with_default(const char* name, std::string fallback,
                                    const std::string& help) {
  FlagOf<TrainingConfig> flag = training_flags().borrow(name, help);
  flag.fallback = std::move(fallback);
  return flag;
}

FlagGroupOf<RlConfig> environment_group() {
  return {"Environment and algorithm (auto depends on them; --dry-run shows what it comes to)",
          {environment_flag("env"),
           environment_flag("env-args"),
           environment_flag("python"),
           environment_flag("frame-size"),
           {"algorithm", "NAME", "auto",
            format_list(rl::algorithms().names()) + "; auto goes by the spaces",
            [](RlConfig& c, V v) { v.choice(rl::algorithms()), c.algorithm = v.text(); }},
           environment_flag("envs-per-actor"),
           {"unroll", "T", "auto", "Steps in a trajectory",
            [](RlConfig& c, V v) { c.unroll = v.integer(1, 1 << 14); }},
           {"batch", "N", "auto",
            "New trajectories that each learner takes at once; for es, pairs of episodes",
            [](RlConfig& c, V v) { c.batch = v.integer(1, 1 << 16); }}}};
}

FlagGroupOf<RlConfig> policy_group() {
  const FlagGroup& group = policy_design_flags().groups().front();
  FlagGroupOf<RlConfig> borrowed{group.title};
  for (const Flag& flag : group.flags)
    borrowed.flags.push_back(policy_design_flags().borrow(flag.name));
  return borrowed;
}

/// A flag that sets one of an algorithm's numbers, as `read` reads it.
FlagOf<RlConfig> number(const char* name, const char* help, float rl::Hyperparameters::*field,
                        double (Value::*read)() const, const char* fallback = "auto") {
  return {name, "X", fallback, help,
          [=](RlConfig& c, V v) { c.objective.*field = static_cast<float>((v.*read)()); }};
}

FlagOf<RlConfig> count(const char* name, const char* help, std::size_t rl::Hyperparameters::*field,
                       std::int64_t most) {
  return {name, "N", "auto", help,
          [=](RlConfig& c, V v) { c.objective.*field = v.integer(1, most); }};
}

FlagGroupOf<RlConfig> objective_group() {
  using H = rl::Hyperparameters;
  return {
      "Objective",
      {number("gamma", "The discount", &H::gamma, &Value::fraction, "0.99"),
       number("lambda", "The decay of an advantage's trace", &H::lambda, &Value::fraction),
       number("baseline-cost", "The weight of the value's loss", &H::baseline_cost,
              &Value::non_negative),
       number("entropy-cost", "The weight of the policy's entropy", &H::entropy_cost,
              &Value::non_negative),
       number("rho-bar", "V-trace's cap on importance ratios", &H::rho_bar, &Value::positive),
       number("c-bar", "And on those of its trace", &H::c_bar, &Value::non_negative),
       number("clip-range", "How far from 1 PPO rewards a ratio for going", &H::clip_range,
              &Value::positive),
       count("epochs", "PPO's passes over each batch", &H::epochs, 1000),
       count("minibatch", "Steps behind each update of PPO or DQN", &H::minibatch, 1 << 24),
       number("noise", "The deviation of the perturbations of es", &H::noise, &Value::positive),
       {"reward-clip", "X", "auto",
        "Learn from rewards within X of 0; auto is 1 for screens, and otherwise 0, which is off",
        [](RlConfig& c, V v) { c.reward_clip = v.non_negative(); }},
       {"reward-scale", "X", "auto",
        "And then times X: 1, or 0.1 for vectors if rewards are not normalised. Returns are "
        "reported as paid",
        [](RlConfig& c, V v) { c.reward_scale = v.positive(); }}}};
}

FlagGroupOf<RlConfig> replay_group() {
  using H = rl::Hyperparameters;
  constexpr std::int64_t kMost = std::int64_t{1} << 40U;
  return {
      "Replay (for dqn)",
      {count("replay-size", "Steps that the learners keep, between them", &H::replay_size, kMost),
       count("replay-start", "Steps that they gather before the first update", &H::replay_start,
             kMost),
       {"replay-ratio", "X", "auto", "Steps replayed for each new one",
        [](RlConfig& c, V v) {
          if ((c.objective.replay_ratio = v.positive()) > 1e4) v.refuse("at most 10,000");
        }},
       count("n-step", "Rewards in a target", &H::n_step, 1 << 14),
       count("target-every", "Updates between copies to the target network", &H::target_every,
             kMost),
       {"exploration", "X", "auto",
        "The chance of a random action, in the first environment; in the last it is X to the 8th",
        [](RlConfig& c, V v) { c.objective.exploration = v.fraction(); }}}};
}

FlagGroupOf<RlConfig> optimizer_group() {
  return {"Optimizer",
          {{"optimizer", "NAME", "adam", format_list(update_rules().names()),
            [](RlConfig& c, V v) { c.optimizer.name = v.choice(update_rules()).name; }},
           training_flag("lr", "The peak step size; auto is less for an MLP that is wider than 64"),
           with_default("schedule", "linear",
                        "How it decays over --env-steps: " + format_list(decays().names())),
           with_default("warmup", "0", "Updates over which it rises"),
           with_default("clip-norm", "auto", ""),
           with_default("l2", "auto", "Add X/2 times the squared norm to the objective"),
           training_flag("momentum"),
           training_flag("beta1", "Adam's decay of the mean gradient: 0.9"),
           training_flag("beta2"),
           training_flag("alpha"),
           training_flag("epsilon", "Added to the root of the squares"),
           training_flag("weight-decay"),
           job_flag("seed", "For the initial weights, the environments and the actions")}};
}

FlagGroupOf<RlConfig> stopping_group() {
  return {
      "When to stop (at the first that is met)",
      {{"env-steps", "N", "auto", "Environment steps to train on; with --steps, auto is no limit",
        [](RlConfig& c, V v) { c.env_steps = v.integer(1); }, kGoal},
       training_flag("steps", "Updates of the policy, up to the end of a batch"),
       {"target-return", "X", "", "The mean of the last 100 episodes",
        [](RlConfig& c, V v) { c.target_return = v.number(); }, kGoal},
       job_flag("max-time"),
       job_flag("stop-before")}};
}

FlagGroupOf<RlConfig> rank_group() {
  return {
      "Ranks",
      {{"learners", "N", "1",
        "The first N ranks learn. Those left over are actors; if there are none, the learners act "
        "too. a3c has no learners",
        [](RlConfig& c, V v) { c.learners = static_cast<int>(v.integer(1, 1 << 20)); }, kLaunch},
       training_flag(
           "servers",
           "Ranks that only serve weights to the actors; auto leaves that to the learners' ranks"),
       {"queue", "BATCHES", "1",
        "What may wait for each learner, beyond one rollout from each actor",
        [](RlConfig& c, V v) {
          if ((c.queue = v.non_negative()) > 1000) v.refuse("at most 1,000");
        }},
       {"max-lag", "N", "auto",
        "Drop what was played more batches ago than this; auto is 32, or 4 times a full queue's "
        "lag, or for ppo and es 0",
        [](RlConfig& c, V v) { c.max_lag = v.integer(0); }},
       job_flag("device",
                "Of the learners, or of a3c's actors: cpu or cuda; with auto, each uses a GPU if "
                "it can"),
       {"actor-device", "NAME", "cpu",
        "With cuda, each actor decides for all its environments in one batch on a GPU",
        [](RlConfig& c, V v) {
          if (!v.is("cpu") && !v.is("cuda")) v.refuse("cpu or cuda");
          c.actors_on_gpus = v.is("cuda");
        },
        kLaunch},
       job_flag("math"),
       job_flag("threads",
                "For each learner; auto is OMP_NUM_THREADS, or its share of the cores that "
                "actors leave"),
       job_flag("shared-memory"),
       job_flag("tolerate-failures",
                "Go on without an actor that is silent for --timeout; it needs mpirun "
                "--enable-recovery"),
       job_flag("timeout"),
       job_flag("stall-timeout",
                "End the job if an environment's step, or an update, takes this long")}};
}

FlagGroupOf<RlConfig> actor_selection_group() {
  return {"Who plays",
          {selection_flag("select", format_list(selectors().names()) +
                                        "; auto is oort with --participants, and otherwise all"),
           selection_flag("participants", "Actors that play at once; auto is half of them"),
           selection_flag("slowdown",
                          "For experiments, actor W sleeps F - 1 times each rollout's CPU time; "
                          "W:F@10-60 does so between those seconds"),
           {"learner-slowdown", "F", "1", "Likewise for the learners",
            [](RlConfig& c, V v) { c.learner_slowdown = v.at_least(1); }, kLaunch}}};
}

FlagGroupOf<RlConfig> output_group() {
  return {"Output",
          {job_flag("out"),
           job_flag("resume"),
           job_flag("overwrite"),
           training_flag("checkpoint-every"),
           training_flag("keep-checkpoints"),
           training_flag("max-metric-rows"),
           training_flag("tensorboard"),
           job_flag("progress"),
           job_flag("dry-run"),
           job_flag("config"),
           {"evaluate-every", "N", "", "Environment steps between greedy evaluations",
            [](RlConfig& c, V v) { c.evaluate_every = v.integer(1); }},
           {"evaluate-episodes", "N", "10", "In each of those",
            [](RlConfig& c, V v) { c.evaluation_episodes = v.integer(1, 1 << 20); }},
           training_flag("init-from",
                         "Start a new run from the policy in this checkpoint or run folder")}};
}

/// A new run takes `usual` in place of the table's defaults.
Settings read_settings(const std::vector<std::string>& arguments, Settings usual) {
  const auto [given, read, pretrained] = read_run_settings(rl_flags(), arguments);
  const Settings stored = complete_policy_settings(read);
  Settings settings = rl_flags().inherit(given, stored);
  // A new target is no reason to change the length, on which the step size depends.
  for (const char* flag : {"env-steps", "steps"}) {
    if (stored.contains(flag) && !given.contains("env-steps") && !given.contains("steps"))
      settings[flag] = stored.at(flag);
  }
  for (const char* flag : {"algorithm", "normalise"}) {
    if (!chosen(stored, flag)) continue;
    if (chosen(given, flag))
      Sameness(given.at("out")).require(flag, stored.at(flag), given.at(flag));
    settings[flag] = stored.at(flag);
  }
  settings.merge(usual);
  refuse_rl_conflicts(given, rl_flags().configure(settings));
  return settings;
}

}  // namespace

const FlagTable<RlConfig>& rl_flags() {
  static const FlagTable<RlConfig> flags{
      environment_group(), policy_group(),   objective_group(), replay_group(),
      optimizer_group(),   stopping_group(), rank_group(),      actor_selection_group(),
      oort_flags(),        output_group()};
  return flags;
}

Settings read_rl_settings(const std::vector<std::string>& arguments) {
  return read_settings(arguments, {});
}

Settings read_impala_settings(const std::vector<std::string>& arguments) {
  Settings settings = read_settings(arguments, {{"algorithm", "impala"}, {"policy-version", "1"}});
  refuse_if(settings.at("algorithm") != "impala",
            fmt::format("the algorithm is {}; use drover rl", settings.at("algorithm")));
  return settings;
}

void refuse_rl_conflicts(const Settings& given, const RlConfig& config) {
  refuse_if(config.env.name.empty(),
            "--env is required: cartpole, pong, or gym:ID for one of Gymnasium's");
  refuse_if(given.contains("env-args") && !config.env.name.starts_with("gym:"),
            "--env-args is for Gymnasium's environments; leave it out");
  refuse_if(traits_of(config.optimizer.name).buffers_pushes,
            "fedbuff buffers workers' pushes, and learners make none; choose another --optimizer");
  refuse_if(config.actors_on_gpus && config.gpu.device == DeviceChoice::cpu,
            "--actor-device cuda needs GPUs; leave it out, or leave out --device cpu");
  refuse_if(
      config.learners > 1 && !config.has_learners(),
      fmt::format("{} has no learners; leave --learners out, or add --servers", config.algorithm));
  refuse_if(
      config.whole_episodes() && (config.learners > 1 || config.env.count > 1),
      fmt::format("{} has one learner, and one environment on each actor; leave --learners and "
                  "--envs-per-actor out, and add ranks",
                  config.algorithm));
  check_device(given, config);
  check_optimizer_settings(given, config);
  check_oort_flags(given, config.selection);
}

}  // namespace drover
