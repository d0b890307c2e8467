#pragma once

#include <optional>
#include <string>

#include "drover/jobs/train/train_config.h"

namespace drover {

/// Refuses flags that cannot go together. `given` are the user's own; `config` has those of a
/// preset and a checkpoint too.
void refuse_conflicts(const Settings& given, const TrainConfig& config);
}  // namespace drover
