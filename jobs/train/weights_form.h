#pragma once

#include "drover/jobs/runtime/config.h"

namespace drover {

/// Refuses flags that ask for a table and also for what a table cannot do.
void require_possible_weights(const Config& config);
/// Whether no flag rules a table out.
bool table_is_possible(const Config& config);
/// Whether the weights are a table rather than a dense vector.
bool uses_table(const Config& config, const Problem& problem);

}  // namespace drover
