#include "drover/jobs/lifecycle/conflicts.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/jobs/runtime/flags.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/row_optimizer.h"

namespace drover {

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

void check_device(const Settings& given, const JobConfig& config) {
  const bool cpu = config.gpu.device == DeviceChoice::cpu;
  refuse_if(cpu && chosen(given, "math") && config.gpu.math == Math::tf32,
            "--math tf32 needs a GPU; leave it out, or leave out --device cpu");
  refuse_if(cpu && chosen(given, "workers-per-gpu"),
            "--workers-per-gpu needs GPUs; leave it out, or leave out --device cpu");
}

void check_optimizer_settings(const Settings& given, const TrainingConfig& config) {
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
}

void check_pushes(const Settings& given, const PushConfig& config,
                  const SelectionRequest& selection) {
  const Sync sync = config.consistency.sync;
  refuse_if(given.contains("max-staleness") && sync != Sync::ssp,
            "--max-staleness bounds only ssp; add --sync ssp, or leave it out");
  refuse_if(in_rounds(sync) && chosen(given, "lookahead") && config.lookahead > 0,
            "--lookahead corrects for staleness, and a synchronous run has none; leave it out");

  refuse_if(selection.takes_turns() && chosen(given, "overcommit") && selection.overcommit > 1 &&
                config.consistency.sync != Sync::bsp,
            "--overcommit cancels the late of a round, and only bsp has rounds; add --sync bsp, or "
            "leave it out");
  refuse_if(chosen(given, "balance-steps") && config.local.balanced &&
                (sync != Sync::async || !config.local.any()),
            "--balance-steps is for asynchronous local steps; add --sync async and --local-steps, "
            "or leave it out");
}

void check_oort_flags(const Settings& given, const SelectionRequest& selection) {
  refuse_if(!selection.selector && !selection.takes_turns() &&
                (chosen(given, "overcommit") || !selection.knobs.empty()),
            "--overcommit and the --oort flags need a choice to make; add --select oort");
  OortOptions knobs;
  for (const auto& change : selection.knobs) change(knobs);
  knobs.check();
}

}  // namespace drover
