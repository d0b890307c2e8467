#pragma once

#include "drover/jobs/train/train_config.h"

namespace drover {

/// Refuses flags that ask for a table and also for what a table cannot do.
void require_possible_weights(const TrainConfig& config);
/// Whether no flag rules a table out.
bool table_is_possible(const TrainConfig& config);
/// Whether the weights are a table rather than a dense vector.
bool uses_table(const TrainConfig& config, const Problem& problem);

}  // namespace drover
