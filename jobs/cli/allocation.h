#pragma once

#include <optional>

#include "drover/core/clock.h"

namespace drover {

/// How long from now Slurm lets this job run. Nothing outside Slurm, or if there is no limit.
/// Throws if Slurm cannot be asked.
std::optional<Seconds> time_left_in_allocation(Seconds patience);

}  // namespace drover
