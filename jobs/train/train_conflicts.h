#pragma once

#include <optional>
#include <string>

#include "drover/jobs/runtime/config.h"

namespace drover {

/// If `flag` is a setting of some update rule, but not of `optimizer`: the name of that rule.
std::optional<std::string> rule_instead(const std::string& flag, const std::string& optimizer);

/// Refuses flags that cannot go together. `given` are the user's own; `config` has those of a
/// preset and a checkpoint too.
void refuse_conflicts(const Settings& given, const Config& config);
/// Only those that are not about data, for IMPALA.
void refuse_shared_conflicts(const Settings& given, const Config& config);

}  // namespace drover
