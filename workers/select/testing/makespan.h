#pragma once

#include <span>
#include <vector>

#include "drover/workers/select/testing/sample_flow.h"

namespace drover {

/// Who evaluates which samples.
struct TestPlan {
  std::vector<Assignment> assignments;  ///< By rising id, and only for clients with work to do.
  Seconds makespan = 0;                 ///< The longest duration among them.
};

/// The plan that finishes soonest, using any number of `holders`. They must hold what is wanted.
TestPlan fastest_plan(std::span<const Holder> holders, const SampleCounts& wanted);

}  // namespace drover
