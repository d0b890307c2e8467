#pragma once

#include <optional>
#include <string>

#include "drover/jobs/runtime/config.h"

namespace drover {

/// If `flag` is a setting of some update rule, but not of `optimizer`: the name of that rule.
std::optional<std::string> rule_instead(const std::string& flag, const std::string& optimizer);

// These refuse flags that cannot go together in any training job. `given` are the user's own;
// `config` has those of a preset and a checkpoint too.
void check_device(const Settings& given, const JobConfig& config);
void check_optimizer_settings(const Settings& given, const TrainingConfig& config);
void check_pushes(const Settings& given, const PushConfig& config,
                  const SelectionRequest& selection);
void check_oort_flags(const Settings& given, const SelectionRequest& selection);

}  // namespace drover
