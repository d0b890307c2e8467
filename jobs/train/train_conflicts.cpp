#include "drover/jobs/train/train_conflicts.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/jobs/lifecycle/conflicts.h"
#include "drover/jobs/runtime/flags.h"
#include "drover/jobs/train/weights_form.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/row_optimizer.h"
#include "drover/workers/nn/architecture.h"

namespace drover {
namespace {

void check_data(const TrainConfig& config) {
  refuse_if(config.data.path.empty(),
            "--data is required; to try Drover without any, use --data synthetic:classification");
  refuse_if(!config.test.labels.empty() && config.test.path.empty(),
            "--test-labels needs --test, the samples that they label");
  refuse_if(!config.validation.labels.empty() && config.validation.path.empty(),
            "--validation-labels needs --validation, the samples that they label");
  const Holdout& holdout = config.data.holdout;
  refuse_if(holdout.validation > 0 && !config.validation.path.empty(),
            "--validation-split makes validation data, and --validation gives it; leave one out");
  refuse_if(holdout.test > 0 && !config.test.path.empty(),
            "--test-split makes test data, and --test gives it; leave one out");
  refuse_if(holdout.validation + holdout.test >= 1,
            "--validation-split and --test-split leave no training rows; lower them");
  refuse_if(config.new_head && config.init_from.empty(),
            "--new-head replaces the output layer of --init-from; add that, or leave it out");
  const Goal implied = goal_of(config.model);
  refuse_if(implied != Goal::automatic && config.goal != Goal::automatic && implied != config.goal,
            fmt::format("--model {} does not go with that --task; leave --task out", config.model));
  for (const Goal goal : {implied, config.goal}) {
    refuse_if(config.loss && goal != Goal::automatic && goal != goal_of(*config.loss),
              fmt::format(
                  "that --loss is not for {}, which --model or --task asks for; change one of them",
                  goal == Goal::regression ? "regression" : "classification"));
  }
  refuse_if(!config.data.weights.empty() && !config.data.table.weight_column.empty(),
            "--weights-from and --weight-column both give weights; leave one out");
  refuse_if(!config.data.weights.empty() && config.data.table.skip_unlabelled,
            "--weights-from goes by the rows' numbers, which --skip-unlabelled changes; give those "
            "rows any label and a weight of 0");
}

void check_ranks(const Settings& given, const TrainConfig& config) {
  const bool allreduce = config.asks_allreduce();
  for (const char* flag : {"servers", "max-server-memory"}) {
    refuse_if(
        allreduce && chosen(given, flag),
        fmt::format("--sync allreduce has no servers; leave --{} out, or use --sync bsp", flag));
  }
  refuse_if(
      allreduce && chosen(given, "group-size"),
      "--sync allreduce makes all workers one group; leave --group-size out, or use --sync bsp");
  check_pushes(given, config, config.selection);
  check_device(given, config);
}

void check_tolerance(const TrainConfig& config) {
  if (!config.tolerate_failures) return;
  refuse_if(config.asks_allreduce(),
            "--tolerate-failures cannot go with --sync allreduce, whose sums need every worker; "
            "use --sync bsp");
  refuse_if(config.groups.by_host || config.groups.size > 1,
            "--tolerate-failures cannot go with groups, whose sums need every member; leave "
            "--group-size out");
  refuse_if(config.selection.partition.clients > 0,
            "--tolerate-failures cannot go with --clients, whose results wait on their workers; "
            "leave out one or the other");
}

void check_optimizer(const Settings& given, const TrainConfig& config) {
  refuse_if(config.local.proximal > 0 && config.local.optimizer != "sgd",
            "--proximal is for local steps of plain SGD; leave out that or --local-optimizer");
  const OptimizerOptions& optimizer = config.optimizer;
  check_optimizer_settings(given, config);
  refuse_if(optimizer.l1 > 0 && (optimizer.momentum > 0 || optimizer.beta1 || optimizer.beta2 ||
                                 config.local.any()),
            "--l1 shrinks each weight after its own step, which momentum and local steps would "
            "blur; leave out one or the other");
  refuse_if(derives_weights(optimizer.name) &&
                (config.decay > Decay::constant || config.warmup > 0 || config.lr == 0),
            "ftrl needs a constant --lr above 0, from which it makes its own decay; leave "
            "--schedule and --warmup out");
  refuse_if(chosen(given, "lookahead") && config.lookahead > 0 &&
                (optimizer.l1 > 0 ||
                 (update_rules().contains(optimizer.name) && Optimizer(optimizer).momentum() == 0)),
            fmt::format("--lookahead follows the momentum, and {} has none; leave it out",
                        config.chose("optimizer") ? optimizer.name : "adagrad"));
  refuse_if(config.local.adaptive && config.consistency.sync != Sync::bsp,
            "--local-steps auto compares the workers' pushes within a round on the servers; use "
            "--sync bsp, or a fixed count");
  refuse_if(
      config.local.adaptive && !traits_of(optimizer.name).counts_overshoots,
      "--local-steps auto counts the overshoots of --optimizer oaa; use that, or a fixed count");
}

void check_selection(const Settings& given, const TrainConfig& config) {
  const SelectionRequest& selection = config.selection;
  refuse_if(
      selection.takes_turns() && config.asks_allreduce(),
      "--sync allreduce needs every worker in every step, so none can be chosen; use --sync bsp");
  check_oort_flags(given, selection);
  const bool clients = selection.partition.clients > 0;
  refuse_if(!clients && !selection.profiles.empty(),
            "--client-profiles describes logical clients; add --clients N");
  refuse_if(clients && (config.groups.by_host || config.groups.size > 1),
            "logical clients train alone; leave out --group-size or --clients");
  refuse_if(clients && config.compression.lossy(),
            "--compress would keep a copy of the model for every logical client; leave out that or "
            "--clients");
  refuse_if(clients && config.local.optimizer != "sgd",
            "--local-optimizer would keep its state for every logical client; leave out that or "
            "--clients");
  refuse_if(selection.takes_turns() && config.local.balanced,
            "--select leaves slow workers out, and --balance-steps gives them less to do; add "
            "--balance-steps off, or leave --select out");
  refuse_if(clients && config.local.adaptive,
            "--local-steps auto compares pushes, and a worker merges its logical clients' into "
            "one; use a fixed count");
  refuse_if(clients && !config.slowdowns.empty(),
            "--slowdown delays workers in real time, which the virtual clock of --clients ignores; "
            "use --client-profiles");
}

}  // namespace

void refuse_conflicts(const Settings& given, const TrainConfig& config) {
  check_data(config);
  check_tolerance(config);
  check_ranks(given, config);
  check_optimizer(given, config);
  check_selection(given, config);
  require_possible_weights(config);
}

}  // namespace drover
