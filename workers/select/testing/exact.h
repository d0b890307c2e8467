#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "drover/workers/select/testing/makespan.h"

namespace drover {

/// A budget makes the problem NP-hard, so a search under one has limits. Both count things rather
/// than time, so that a request has the same outcome on every machine.
struct ExactLimits {
  std::size_t clients = 1000;        ///< That hold any wanted sample. More are refused at once.
  std::int64_t steps = 200'000'000;  ///< Of the search: a second or two.
};

/// The plan that finishes soonest with at most `budget` clients, or nothing if so few cannot meet
/// the request. The holders must hold what is wanted. Throws an InputError past a limit, rather
/// than return a plan that is not proven best. A budget that allows everyone has no limits.
std::optional<TestPlan> exact_plan(std::vector<Holder> holders, const SampleCounts& wanted,
                                   std::size_t budget, const ExactLimits& limits);

}  // namespace drover
