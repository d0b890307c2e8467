#include "drover/workers/select/testing/exact.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

/// The sum of the largest `count`.
template <class Number>
Number best_sum(std::vector<Number> values, std::size_t count) {
  const auto end = values.begin() + std::min(count, values.size());
  std::ranges::nth_element(values, end, std::greater());
  return std::accumulate(values.begin(), end, Number{0});
}

/// Branch and bound for a team within the budget that meets the request by a deadline.
///
/// A team does so exactly when, for every set of categories, its members can supply in time as many
/// samples of the set as are wanted. There are too many sets to list, so the search starts with the
/// obvious ones and learns others from the flows of teams that fail.
class TeamSearch {
 public:
  TeamSearch(std::span<const Holder> holders, const SampleCounts& wanted, std::size_t budget,
             std::int64_t steps)
      : holders_(holders), wanted_(wanted), budget_(budget), steps_left_(steps) {
    const Categories categories = categories_in(wanted);
    learn(categories);
    for (const std::size_t j : categories) learn({j});
  }

  std::optional<std::vector<Holder>> find(Seconds deadline) {
    deadline_ = deadline;
    team_.clear();
    quotas_.clear();
    std::vector<std::size_t> open;
    for (std::size_t i = 0; i < holders_.size(); ++i) {
      quotas_.push_back(holders_[i].quota_by(deadline));
      if (quotas_[i] > 0) open.push_back(i);
    }
    if (!complete(std::move(open))) return std::nullopt;
    return members();
  }

 private:
  /// What a set of categories asks of a team.
  struct Demand {
    std::int64_t wanted = 0;
    std::vector<std::int64_t> held;  // By holder.
  };
  struct Gap {
    const Demand* demand;
    std::int64_t samples;
  };

  /// Whether some of `open` can complete the team. If so, they are left in it.
  bool complete(std::vector<std::size_t> open) {
    while (true) {
      const std::vector<Gap> gaps = find_gaps();
      if (gaps.empty()) {
        spend(kStepsPerPipe * (team_.size() + 1) * wanted_.size());
        const Categories bottleneck = route_samples(members(), wanted_, deadline_).bottleneck;
        if (bottleneck.empty()) return true;
        learn(bottleneck);
        continue;
      }
      const std::optional<std::size_t> next = most_helpful(open, gaps);
      if (!next) return false;
      std::erase(open, *next);
      team_.push_back(*next);
      if (complete(open)) return true;
      team_.pop_back();
      std::erase_if(open, [&](std::size_t other) { return can_replace(*next, other); });
    }
  }

  std::vector<Gap> find_gaps() {
    spend(kStepsPerNode + demands_.size() * team_.size());
    std::vector<Gap> gaps;
    for (const Demand& demand : demands_) {
      std::int64_t missing = demand.wanted;
      for (const std::size_t i : team_) missing -= supply(demand, i);
      if (missing > 0) gaps.push_back({&demand, missing});
    }
    return gaps;
  }

  /// Whoever fills the greatest share of the gaps, unless the places left are too few to fill them.
  std::optional<std::size_t> most_helpful(const std::vector<std::size_t>& open,
                                          const std::vector<Gap>& gaps) {
    constexpr double kRounding = 1e-6;
    const std::size_t places = budget_ - team_.size();
    if (places == 0) return std::nullopt;
    std::vector<double> shares(open.size());
    std::vector<std::int64_t> fills(open.size());
    for (const Gap& gap : gaps) {
      spend(open.size());
      for (std::size_t k = 0; k < open.size(); ++k) {
        fills[k] = std::min(gap.samples, supply(*gap.demand, open[k]));
        shares[k] += static_cast<double>(fills[k]) / static_cast<double>(gap.samples);
      }
      if (best_sum(fills, places) < gap.samples) return std::nullopt;
    }
    if (best_sum(shares, places) < static_cast<double>(gaps.size()) - kRounding)
      return std::nullopt;
    return open[std::ranges::max_element(shares) - shares.begin()];
  }

  /// Whether `a` can do all that `b` can, so that no team needs `b` where none could use `a`.
  bool can_replace(std::size_t a, std::size_t b) const {
    if (quotas_[a] < quotas_[b]) return false;
    for (std::size_t j = 0; j < wanted_.size(); ++j) {
      const std::int64_t usable = std::min({holders_[b].samples[j], quotas_[b], wanted_[j]});
      if (holders_[a].samples[j] < usable) return false;
    }
    return true;
  }

  void learn(const Categories& categories) {
    Demand& demand = demands_.emplace_back(Demand{.wanted = total_of(wanted_, categories)});
    for (const Holder& holder : holders_) {
      std::int64_t& held = demand.held.emplace_back(0);
      for (const std::size_t j : categories) held += std::min(holder.samples[j], wanted_[j]);
    }
  }

  std::int64_t supply(const Demand& demand, std::size_t i) const {
    return std::min(demand.held[i], quotas_[i]);
  }

  std::vector<Holder> members() const {
    std::vector<Holder> team;
    team.reserve(team_.size());
    for (const std::size_t i : team_) team.push_back(holders_[i]);
    return team;
  }

  void spend(std::size_t steps) {
    steps_left_ -= static_cast<std::int64_t>(steps);
    if (steps_left_ >= 0) return;
    throw InputError(fmt::format(
        "the exact search for the best {} of {} reached its limit; use the heuristic, or raise "
        "the budget",
        budget_, counted(std::ssize(holders_), "client")));
  }

  // A step is one look at one holder. These put the other work in the same unit.
  static constexpr std::size_t kStepsPerNode = 50;
  static constexpr std::size_t kStepsPerPipe = 50;

  std::span<const Holder> holders_;
  const SampleCounts& wanted_;
  std::size_t budget_;
  std::int64_t steps_left_;
  std::vector<Demand> demands_;
  Seconds deadline_ = kNever;
  std::vector<std::int64_t> quotas_;  // By holder, at that deadline.
  std::vector<std::size_t> team_;
};

}  // namespace

std::optional<TestPlan> exact_plan(std::vector<Holder> holders, const SampleCounts& wanted,
                                   std::size_t budget, const ExactLimits& limits) {
  const Categories categories = categories_in(wanted);
  std::erase_if(holders, [&](const Holder& h) { return total_of(h.samples, categories) == 0; });
  if (holders.size() > std::max(budget, limits.clients)) {
    throw InputError(fmt::format(
        "under a budget the exact mode takes at most {}, and {} hold samples that are wanted; use "
        "the heuristic, or drop the budget",
        counted(static_cast<std::int64_t>(limits.clients), "client"),
        format_count(std::ssize(holders))));
  }
  TestPlan unlimited = fastest_plan(holders, wanted);
  if (unlimited.assignments.size() <= budget) return unlimited;

  // Each team must beat the last, so only the final search has to try everything.
  TeamSearch search(holders, wanted, budget, limits.steps);
  std::optional<TestPlan> best;
  while (!best || best->makespan > unlimited.makespan) {
    const auto team = search.find(best ? std::nextafter(best->makespan, 0.0) : kNever);
    if (!team) break;
    best = fastest_plan(*team, wanted);
  }
  return best;
}

}  // namespace drover
