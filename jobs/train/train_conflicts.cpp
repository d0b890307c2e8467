#include "drover/jobs/train/train_conflicts.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/jobs/train/weights_form.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/row_optimizer.h"
#include "drover/workers/nn/architecture.h"

namespace drover {
namespace {

void refuse_if(bool conflict, std::string_view message) {
  if (conflict) throw InputError(std::string(message));
}

void check_data(const Config& config) {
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
  refuse_if(config.data.max_memory && config.selection.partition.clients > 0,
            "--max-data-memory cannot go with --clients, whose turns need their rows at once; "
            "leave out one or the other");
  const Goal implied = goal_of(config.model);
  refuse_if(implied != Goal::automatic && config.goal != Goal::automatic && implied != config.goal,
            fmt::format("--model {} does not go with that --task; leave --task out", config.model));
}

void check_ranks(const Settings& given, const Config& config) {
  const Sync sync = config.consistency.sync;
  refuse_if(given.contains("max-staleness") && sync != Sync::ssp,
            "--max-staleness bounds only ssp; add --sync ssp, or leave it out");
  const bool allreduce = sync == Sync::allreduce;
  for (const char* flag : {"servers", "max-server-memory"}) {
    refuse_if(
        allreduce && chosen(given, flag),
        fmt::format("--sync allreduce has no servers; leave --{} out, or use --sync bsp", flag));
  }
  refuse_if(allreduce && config.compression.lossy(),
            "--compress shrinks pushes to servers, and --sync allreduce has none; use --sync bsp, "
            "or --compress none");
  refuse_if(
      allreduce && chosen(given, "group-size"),
      "--sync allreduce makes all workers one group; leave --group-size out, or use --sync bsp");
  refuse_if(in_rounds(sync) && chosen(given, "lookahead") && config.lookahead > 0,
            "--lookahead corrects for staleness, and a synchronous run has none; leave it out");

  const bool cpu = config.gpu.device == DeviceChoice::cpu;
  refuse_if(cpu && chosen(given, "math") && config.gpu.math == Math::tf32,
            "--math tf32 needs a GPU; leave it out, or leave out --device cpu");
  refuse_if(cpu && chosen(given, "workers-per-gpu"),
            "--workers-per-gpu needs GPUs; leave it out, or leave out --device cpu");
}

void check_tolerance(const Config& config) {
  if (!config.tolerate_failures) return;
  refuse_if(config.consistency.sync == Sync::allreduce,
            "--tolerate-failures cannot go with --sync allreduce, whose sums need every worker; "
            "use --sync bsp");
  refuse_if(config.groups.by_host || config.groups.size > 1,
            "--tolerate-failures cannot go with groups, whose sums need every member; leave "
            "--group-size out");
  refuse_if(config.selection.partition.clients > 0,
            "--tolerate-failures cannot go with --clients, whose results wait on their workers; "
            "leave out one or the other");
}

void check_optimizer(const Settings& given, const Config& config) {
  const OptimizerOptions& optimizer = config.optimizer;
  for (const auto& [flag, text] : given) {
    // Without --optimizer, --l1 chooses one that has it.
    if (text == "auto" || (flag == "l1" && (optimizer.l1 == 0 || !config.chose("optimizer"))))
      continue;
    const std::optional<std::string> rule = rule_instead(flag, optimizer.name);
    refuse_if(
        rule.has_value(),
        fmt::format("--{} is not a setting of {}; leave it out{}, or use --optimizer {}", flag,
                    optimizer.name, flag == "weight-decay" ? ", use --l2" : "", rule.value_or("")));
  }
  refuse_if(optimizer.l1 > 0 && (optimizer.momentum > 0 || optimizer.beta1 || optimizer.beta2 ||
                                 config.local.any()),
            "--l1 shrinks each weight after its own step, which momentum and local steps would "
            "blur; leave out one or the other");
  refuse_if(optimizer.name == "ftrl" &&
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
      config.local.adaptive && optimizer.name != "oaa",
      "--local-steps auto counts the overshoots of --optimizer oaa; use that, or a fixed count");
}

void check_selection(const Settings& given, const Config& config) {
  const SelectionRequest& selection = config.selection;
  refuse_if(
      selection.takes_turns() && config.consistency.sync == Sync::allreduce,
      "--sync allreduce needs every worker in every step, so none can be chosen; use --sync bsp");
  refuse_if(selection.takes_turns() && chosen(given, "overcommit") && selection.overcommit > 1 &&
                config.consistency.sync != Sync::bsp,
            "--overcommit cancels the late of a round, and only bsp has rounds; add --sync bsp, or "
            "leave it out");
  refuse_if(!selection.selector && !selection.takes_turns() &&
                (chosen(given, "overcommit") || !selection.knobs.empty()),
            "--overcommit and the --oort flags need a choice to make; add --select oort");
  OortOptions knobs;
  for (const auto& change : selection.knobs) change(knobs);
  knobs.check();

  const bool clients = selection.partition.clients > 0;
  refuse_if(!clients && !selection.profiles.empty(),
            "--client-profiles describes logical clients; add --clients N");
  refuse_if(clients && (config.groups.by_host || config.groups.size > 1),
            "logical clients train alone; leave out --group-size or --clients");
  refuse_if(clients && config.compression.lossy(),
            "--compress would keep a copy of the model for every logical client; leave out that or "
            "--clients");
  refuse_if(clients && config.local.adaptive,
            "--local-steps auto compares pushes, and a worker merges its logical clients' into "
            "one; use a fixed count");
  refuse_if(clients && !config.slowdowns.empty(),
            "--slowdown delays workers in real time, which the virtual clock of --clients ignores; "
            "use --client-profiles");
}

}  // namespace

std::optional<std::string> rule_instead(const std::string& flag, const std::string& optimizer) {
  const auto reads = [&](const std::string& rule) {
    const auto& settings = update_rules().contains(rule) ? update_rules().at(rule).settings
                                                         : row_rules().at(rule).settings;
    return std::ranges::count(settings, flag) > 0;
  };
  const std::vector<std::string> rules = update_rules().names();
  const auto found = std::ranges::find_if(rules, reads);
  if (found == rules.end() || optimizer == "auto" || reads(optimizer)) return std::nullopt;
  return *found;
}

void refuse_shared_conflicts(const Settings& given, const Config& config) {
  check_ranks(given, config);
  check_optimizer(given, config);
  check_selection(given, config);
}

void refuse_conflicts(const Settings& given, const Config& config) {
  check_data(config);
  check_tolerance(config);
  refuse_shared_conflicts(given, config);
  require_possible_weights(config);
}

}  // namespace drover
