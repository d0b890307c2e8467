#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

#include "drover/workers/select/testing/testing_selector.h"

#include "workers/select/pool.h"

namespace drover::test {

/// Each client's id is its position.
inline TestingSelector testing_selector(const std::vector<ClientProfile>& profiles) {
  TestingSelector selector;
  selector.update(first_clients(profiles.size()), profiles);
  return selector;
}

/// Requires a plan that meets the request, within the budget, and takes the time that it claims.
inline void check_plan(const TestPlan& plan, const std::vector<ClientProfile>& profiles,
                       const CategoryRequest& request) {
  REQUIRE(plan.assignments.size() <= request.budget.value_or(profiles.size()));
  SampleCounts supplied(request.samples.size());
  ClientId previous = -1;
  Seconds longest = 0;
  for (const Assignment& part : plan.assignments) {
    REQUIRE(part.client > previous);
    previous = part.client;
    const ClientProfile& profile = profiles.at(part.client);
    for (std::size_t j = 0; j < supplied.size(); ++j) {
      REQUIRE(part.samples.at(j) >= 0);
      REQUIRE(part.samples[j] <= profile.samples[j]);
      supplied[j] += part.samples[j];
    }
    const Seconds compute =
        static_cast<double>(total_of(part.samples)) * profile.ms_per_sample / 1e3;
    REQUIRE(part.duration == doctest::Approx(compute + request.model_size / profile.bandwidth));
    longest = std::max(longest, part.duration);
  }
  REQUIRE(supplied == request.samples);
  REQUIRE(plan.makespan == longest);
}

}  // namespace drover::test
