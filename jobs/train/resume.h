#pragma once

#include <optional>
#include <vector>

#include "drover/jobs/checkpoint/starting_point.h"
#include "drover/jobs/train/plan.h"

namespace drover {

/// Refuses to continue `stored` with another model, other data or another optimizer, and names the
/// difference.
void require_same_run(const Manifest& stored, const Plan& plan);

/// The workers' positions, if `stored` had workers that went through the data in the same way.
std::optional<std::vector<std::int64_t>> resumable_positions(const Manifest& stored,
                                                             const Plan& plan);

StartingPoint find_starting_point(const Plan& plan, const std::optional<StoredRun>& run);

}  // namespace drover
