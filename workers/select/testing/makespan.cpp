#include "drover/workers/select/testing/makespan.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace drover {
namespace {

/// The earliest time, from `start` on, by which the holders can supply as many samples of these
/// categories, taken together, as are wanted. No plan can finish before it.
Seconds time_to_supply(std::span<const Holder> holders, const SampleCounts& wanted,
                       const Categories& categories, Seconds start) {
  std::vector<std::int64_t> held;
  held.reserve(holders.size());
  for (const Holder& holder : holders) held.push_back(total_of(holder.samples, categories));
  const std::int64_t need = total_of(wanted, categories);
  const auto enough = [&](Seconds deadline) {
    std::int64_t supply = 0;
    for (std::size_t i = 0; i < holders.size() && supply < need; ++i) {
      if (held[i] > 0) supply += std::min(held[i], holders[i].quota_by(deadline));
    }
    return supply >= need;
  };
  if (enough(start)) return start;
  // Positive doubles are ordered as their bits are, so bisecting those needs no tolerance.
  return std::bit_cast<Seconds>(
      first_where(std::bit_cast<std::int64_t>(start), std::bit_cast<std::int64_t>(kNever),
                  [&](std::int64_t bits) { return enough(std::bit_cast<Seconds>(bits)); }));
}

}  // namespace

// The deadline rises from one lower bound to the next, so the first that can be met is the least.
// Each failed flow names the bound to take next, which costs far fewer flows than bisection does.
TestPlan fastest_plan(std::span<const Holder> holders, const SampleCounts& wanted) {
  const Categories categories = categories_in(wanted);
  Seconds deadline = time_to_supply(holders, wanted, categories, 0);
  for (const std::size_t j : categories) deadline = time_to_supply(holders, wanted, {j}, deadline);
  SampleFlow flow = route_samples(holders, wanted, deadline);
  while (!flow.bottleneck.empty()) {
    deadline = time_to_supply(holders, wanted, flow.bottleneck, deadline);
    flow = route_samples(holders, wanted, deadline);
  }
  std::ranges::sort(flow.assignments, {}, &Assignment::client);
  return {std::move(flow.assignments), deadline};
}

}  // namespace drover
