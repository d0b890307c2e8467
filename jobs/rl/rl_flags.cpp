#include "drover/jobs/rl/rl_flags.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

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
  return {"Environment and policy (where two defaults are given, the second is for images)",
          {environment_flag("env"),
           environment_flag("env-args"),
           environment_flag("python"),
           environment_flag("frame-size"),
           {"model", "MODEL", "auto",
            "shallow, deep, mlp:W,W..., or a list of layers; auto is dense:64,tanh,dense:64,tanh, "
            "or shallow",
            [](RlConfig& c, V v) { c.model = v.text(); }},
           training_flag("no-bias"),
           environment_flag("envs-per-actor"),
           {"unroll", "T", "20", "Steps in a trajectory",
            [](RlConfig& c, V v) { c.unroll = v.integer(1, 1 << 14); }}}};
}

FlagGroupOf<RlConfig> objective_group() {
  return {
      "Objective",
      {{"gamma", "X", "0.99", "The discount", [](RlConfig& c, V v) { c.gamma = v.fraction(); }},
       {"baseline-cost", "X", "0.5", "The weight of the value's loss",
        [](RlConfig& c, V v) { c.baseline_cost = v.non_negative(); }},
       {"entropy-cost", "X", "auto",
        "The weight of the policy's entropy: 0.01, or 0 for continuous actions",
        [](RlConfig& c, V v) { c.entropy_cost = v.non_negative(); }},
       {"rho-bar", "X", "1", "V-trace's cap on importance ratios",
        [](RlConfig& c, V v) { c.rho_bar = v.positive(); }},
       {"c-bar", "X", "1", "And on those of its trace",
        [](RlConfig& c, V v) { c.c_bar = v.non_negative(); }},
       {"reward-clip", "X", "auto",
        "Learn from rewards within X of 0; auto is 1 for screens, and otherwise 0, which is off",
        [](RlConfig& c, V v) { c.reward_clip = v.non_negative(); }},
       {"reward-scale", "X", "auto", "And then times X: 0.1, or 1. Returns are reported as paid",
        [](RlConfig& c, V v) { c.reward_scale = v.positive(); }}}};
}

FlagGroupOf<RlConfig> optimizer_group() {
  return {"Optimizer",
          {{"optimizer", "NAME", "adam", format_list(update_rules().names()),
            [](RlConfig& c, V v) { c.optimizer.name = v.choice(update_rules()).name; }},
           training_flag("lr",
                         "The peak step size: 0.003, or 0.001 for images or continuous "
                         "actions; less for an MLP that is wider than 64"),
           with_default("schedule", "linear",
                        "How it decays over --env-steps: " + format_list(decays().names())),
           with_default("warmup", "0", "Steps over which it rises"),
           {"batch", "N", "auto",
            "Trajectories in each learner's batch: 32, or 8. The loss is their sum",
            [](RlConfig& c, V v) { c.batch = v.integer(1, 1 << 16); }},
           with_default("clip-norm", "40", ""),
           training_flag("l2", "Add X/2 times the squared norm to the objective"),
           training_flag("momentum"),
           training_flag("beta1", "Adam's decay of the mean gradient: 0.9"),
           training_flag("beta2"),
           training_flag("alpha"),
           training_flag("epsilon"),
           training_flag("weight-decay"),
           job_flag("seed", "For the initial weights, the environments and the actions")}};
}

FlagGroupOf<RlConfig> stopping_group() {
  return {"When to stop (at the first that is met)",
          {{"env-steps", "N", "auto",
            "Environment steps to train on; without --steps, auto is 2 million, or 10 million",
            [](RlConfig& c, V v) { c.env_steps = v.integer(1); }, kGoal},
           training_flag("steps", "Updates of the policy"),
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
        "too",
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
        "Drop what was played more updates ago than this; auto is 32, or 4 times a full queue's "
        "lag",
        [](RlConfig& c, V v) { c.max_lag = v.integer(0); }},
       job_flag("device", "Of the learners: cpu or cuda; with auto, each uses a GPU if it can"),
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
          {job_flag("out"), job_flag("resume"), job_flag("overwrite"),
           training_flag("checkpoint-every"), training_flag("keep-checkpoints"),
           training_flag("max-metric-rows"), training_flag("tensorboard"), job_flag("progress"),
           job_flag("dry-run"), job_flag("config"),
           training_flag("init-from",
                         "Start a new run from the policy in this checkpoint or run folder")}};
}

}  // namespace

const FlagTable<RlConfig>& rl_flags() {
  static const FlagTable<RlConfig> flags{
      environment_group(), objective_group(),       optimizer_group(), stopping_group(),
      rank_group(),        actor_selection_group(), oort_flags(),      output_group()};
  return flags;
}

Settings read_rl_settings(const std::vector<std::string>& arguments) {
  const auto [given, stored, pretrained] = read_run_settings(rl_flags(), arguments);
  Settings settings = rl_flags().inherit(given, stored);
  // A new target is no reason to change the length, on which the step size depends.
  for (const char* flag : {"env-steps", "steps"}) {
    if (stored.contains(flag) && !given.contains("env-steps") && !given.contains("steps"))
      settings[flag] = stored.at(flag);
  }
  refuse_rl_conflicts(given, rl_flags().configure(settings));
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
  check_device(given, config);
  check_optimizer_settings(given, config);
  check_oort_flags(given, config.selection);
}

}  // namespace drover
