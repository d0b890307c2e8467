#include "drover/jobs/rl/impala_flags.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "drover/jobs/lifecycle/run_settings.h"
#include "drover/jobs/runtime/selection_flags.h"
#include "drover/jobs/train/train_conflicts.h"
#include "drover/jobs/train/train_flags.h"
#include "drover/optim/optimizer.h"
#include "drover/rl/envs/environments.h"

namespace drover {
namespace {

using V = const Value&;
constexpr OnResume kGoal = OnResume::kept_as_goal;
constexpr OnResume kLaunch = OnResume::forgotten;

Flag with_default(const char* name, std::string fallback, std::string help) {
  Flag flag = as_in_training(name, std::move(help));
  flag.fallback = std::move(fallback);
  return flag;
}

FlagGroup environment_flags() {
  return {"Environment and policy (where two defaults are given, the second is for images)",
          {{"env", "NAME", "",
            "It is required: cartpole, pong, or gym:ID for one of Gymnasium's, as in "
            "gym:ALE/Breakout-v5; gym:MODULE:ID imports your module first",
            [](Config& c, V v) { rl::check_environment_name(c.play.environment = v.text()); }},
           {"env-args", "JSON", "", R"(Arguments for gymnasium.make, as in '{"gravity": -5}')",
            [](Config& c, V v) {
              if (!nlohmann::json::parse(c.play.arguments = v.text(), nullptr, false).is_object())
                v.refuse("a JSON object");
            }},
           {"python", "PROGRAM", "auto",
            "The Python that has gymnasium; auto is DROVER_PYTHON, or python3",
            [](Config& c, V v) { c.play.python = v.text(); }, kLaunch},
           {"frame-size", "N", "auto",
            "Make screens grey and N by N, and stack four; auto is 42 for pong and 84 for Atari, "
            "and leaves other images as they are",
            [](Config& c, V v) { c.play.frame_size = v.integer(10, 1024); }},
           {"model", "MODEL", "auto",
            "shallow, deep, mlp:W,W..., or a list of layers; auto is dense:64,tanh,dense:64,tanh, "
            "or shallow",
            [](Config& c, V v) { c.model = v.text(); }},
           as_in_training("no-bias"),
           {"envs-per-actor", "N", "auto",
            "Environments that each actor steps together: 32 of cartpole, and otherwise 8",
            [](Config& c, V v) { c.play.environments = v.integer(1, 1 << 16); }},
           {"unroll", "T", "20", "Steps in a trajectory",
            [](Config& c, V v) { c.play.unroll = v.integer(1, 1 << 14); }}}};
}

FlagGroup objective_flags() {
  return {
      "Objective",
      {{"gamma", "X", "0.99", "The discount", [](Config& c, V v) { c.play.gamma = v.fraction(); }},
       {"baseline-cost", "X", "0.5", "The weight of the value's loss",
        [](Config& c, V v) { c.play.baseline_cost = v.non_negative(); }},
       {"entropy-cost", "X", "auto",
        "The weight of the policy's entropy: 0.01, or 0 for continuous actions",
        [](Config& c, V v) { c.play.entropy_cost = v.non_negative(); }},
       {"rho-bar", "X", "1", "V-trace's cap on importance ratios",
        [](Config& c, V v) { c.play.rho_bar = v.positive(); }},
       {"c-bar", "X", "1", "And on those of its trace",
        [](Config& c, V v) { c.play.c_bar = v.non_negative(); }},
       {"reward-clip", "X", "auto",
        "Learn from rewards within X of 0; auto is 1 for screens, and otherwise 0, which is off",
        [](Config& c, V v) { c.play.reward_clip = v.non_negative(); }},
       {"reward-scale", "X", "auto", "And then times X: 0.1, or 1. Returns are reported as paid",
        [](Config& c, V v) { c.play.reward_scale = v.positive(); }}}};
}

FlagGroup optimizer_flags() {
  return {"Optimizer",
          {{"optimizer", "NAME", "adam", format_list(update_rules().names()),
            [](Config& c, V v) { c.optimizer.name = v.choice(update_rules()).name; }},
           as_in_training("lr",
                          "The peak step size: 0.003, or 0.001 for images or continuous "
                          "actions; less for an MLP that is wider than 64"),
           with_default("schedule", "linear",
                        "How it decays over --env-steps: " + format_list(decays().names())),
           with_default("warmup", "0", "Steps over which it rises"),
           {"batch", "N", "auto",
            "Trajectories in each learner's batch: 32, or 8. The loss is their sum",
            [](Config& c, V v) { c.batch = v.integer(1, 1 << 16); }},
           with_default("clip-norm", "40", ""),
           as_in_training("l2", "Add X/2 times the squared norm to the objective"),
           as_in_training("momentum"),
           as_in_training("beta1", "Adam's decay of the mean gradient: 0.9"),
           as_in_training("beta2"),
           as_in_training("alpha"),
           as_in_training("epsilon"),
           as_in_training("weight-decay"),
           as_in_training("seed", "For the initial weights, the environments and the actions")}};
}

FlagGroup stopping_flags() {
  return {"When to stop (at the first that is met)",
          {{"env-steps", "N", "auto",
            "Environment steps to train on; without --steps, auto is 2 million, or 10 million",
            [](Config& c, V v) { c.play.env_steps = v.integer(1); }, kGoal},
           as_in_training("steps", "Updates of the policy"),
           {"target-return", "X", "", "The mean of the last 100 episodes",
            [](Config& c, V v) { c.play.target_return = v.number(); }, kGoal},
           as_in_training("max-time"),
           as_in_training("stop-before")}};
}

FlagGroup rank_flags() {
  return {
      "Ranks",
      {{"learners", "N", "1",
        "The first N ranks learn. Those left over are actors; if there are none, the learners act "
        "too",
        [](Config& c, V v) { c.play.learners = static_cast<int>(v.integer(1, 1 << 20)); }, kLaunch},
       as_in_training(
           "servers",
           "Ranks that only serve weights to the actors; auto leaves that to the learners' ranks"),
       {"queue", "BATCHES", "1",
        "What may wait for each learner, beyond one rollout from each actor",
        [](Config& c, V v) {
          if ((c.play.queue = v.non_negative()) > 1000) v.refuse("at most 1,000");
        }},
       {"max-lag", "N", "auto",
        "Drop what was played more updates ago than this; auto is 32, or 4 times a full queue's "
        "lag",
        [](Config& c, V v) { c.play.max_lag = v.integer(0); }},
       as_in_training("device",
                      "Of the learners: cpu or cuda; with auto, each uses a GPU if it can. Actors "
                      "use their CPUs"),
       as_in_training("math"),
       as_in_training("threads",
                      "For each learner; auto is OMP_NUM_THREADS, or its share of the cores that "
                      "actors leave"),
       as_in_training("shared-memory"),
       as_in_training("tolerate-failures",
                      "Go on without an actor that is silent for --timeout; it needs mpirun "
                      "--enable-recovery"),
       as_in_training("timeout"),
       as_in_training("stall-timeout",
                      "End the job if an environment's step, or an update, takes this long")}};
}

FlagGroup actor_selection_flags() {
  return {"Who plays",
          {as_in_training("select", format_list(selectors().names()) +
                                        "; auto is oort with --participants, and otherwise all"),
           as_in_training("participants", "Actors that play at once; auto is half of them"),
           as_in_training("slowdown",
                          "For experiments, actor W sleeps F - 1 times each rollout's CPU time; "
                          "W:F@10-60 does so between those seconds"),
           {"learner-slowdown", "F", "1", "Likewise for the learners",
            [](Config& c, V v) { c.play.learner_slowdown = v.at_least(1); }, kLaunch}}};
}

FlagGroup output_flags() {
  FlagGroup group = train_flags().groups().back();
  std::erase_if(group.flags, [](const Flag& flag) { return flag.name == "eval-every"; });
  group.flags.push_back(as_in_training(
      "init-from", "Start a new run from the policy in this checkpoint or run folder"));
  return group;
}

void refuse_if(bool conflict, const std::string& message) {
  if (conflict) throw InputError(message);
}

}  // namespace

const Flags& impala_flags() {
  static const Flags flags({environment_flags(), objective_flags(), optimizer_flags(),
                            stopping_flags(), rank_flags(), actor_selection_flags(), oort_flags(),
                            output_flags()});
  return flags;
}

Settings read_impala_settings(const std::vector<std::string>& arguments) {
  const auto [given, stored] = read_run_settings(impala_flags(), arguments);
  Settings settings = impala_flags().inherit(given, stored);
  // A new target is no reason to change the length, on which the step size depends.
  for (const char* flag : {"env-steps", "steps"}) {
    if (stored.contains(flag) && !given.contains("env-steps") && !given.contains("steps"))
      settings[flag] = stored.at(flag);
  }
  const Config config = impala_flags().configure(settings);
  refuse_if(config.play.environment.empty(),
            "--env is required: cartpole, pong, or gym:ID for one of Gymnasium's");
  refuse_if(given.contains("env-args") && !config.play.environment.starts_with("gym:"),
            "--env-args is for Gymnasium's environments; leave it out");
  refuse_if(config.optimizer.name == "fedbuff",
            "fedbuff buffers workers' pushes, and learners make none; choose another --optimizer");
  refuse_shared_conflicts(given, config);
  return settings;
}

}  // namespace drover
