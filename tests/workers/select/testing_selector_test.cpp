#include <doctest/doctest.h>

#include <bit>
#include <cmath>

#include "drover/core/random.h"

#include "workers/select/plans.h"

namespace drover::test {
namespace {

using Profiles = std::vector<ClientProfile>;

/// Few distinct values, so that ties and twins are common.
Profiles any_profiles(std::size_t clients, std::size_t categories, Random& random) {
  const auto one_to = [&](std::size_t most) { return static_cast<int>(1 + random.below(most)); };
  Profiles profiles;
  while (profiles.size() < clients) {
    SampleCounts samples(categories);
    for (std::int64_t& count : samples) count = random.below(3) == 0 ? 0 : one_to(6);
    profiles.push_back({samples, 100.0 * one_to(3), 10.0 * one_to(3)});
  }
  return profiles;
}

SampleCounts held_by(const Profiles& profiles) {
  SampleCounts held(profiles.front().samples.size());
  for (const ClientProfile& profile : profiles) {
    for (std::size_t j = 0; j < held.size(); ++j) held[j] += profile.samples[j];
  }
  return held;
}

/// By Hall's theorem, a team needs as long as its slowest set of categories does. Both are masks.
Seconds time_of_team(const Profiles& profiles, const CategoryRequest& request, unsigned team) {
  Seconds longest = 0;
  for (unsigned set = 1; set < 1U << request.samples.size(); ++set) {
    const auto in_set = [&](const SampleCounts& counts) {
      std::int64_t total = 0;
      for (std::size_t j = 0; j < counts.size(); ++j) total += (set >> j & 1U) * counts[j];
      return total;
    };
    std::vector<Seconds> finishes{0};  // Of each sample that the team could run.
    for (std::size_t i = 0; i < profiles.size(); ++i) {
      if ((team >> i & 1U) == 0) continue;
      for (int n = 1; n <= in_set(profiles[i].samples); ++n) {
        finishes.push_back(n * profiles[i].ms_per_sample / 1e3 +
                           request.model_size / profiles[i].bandwidth);
      }
    }
    if (in_set(request.samples) >= std::ssize(finishes)) return kNever;
    std::ranges::sort(finishes);
    longest = std::max(longest, finishes[in_set(request.samples)]);
  }
  return longest;
}

Seconds brute_force(const Profiles& profiles, const CategoryRequest& request) {
  const std::size_t size = std::min(*request.budget, profiles.size());
  Seconds best = kNever;
  for (unsigned team = 0; team < 1U << profiles.size(); ++team) {
    if (std::popcount(team) != static_cast<int>(size)) continue;
    best = std::min(best, time_of_team(profiles, request, team));
  }
  return best;
}

}  // namespace

TEST_SUITE_BEGIN("workers");

TEST_CASE("the exact plan is as fast as brute force finds, and the heuristic's is sound") {
  for (int seed = 0; seed < 500; ++seed) {
    INFO("seed ", seed);
    Random random(seed);
    const std::size_t clients = 1 + random.below(9);
    const Profiles profiles = any_profiles(clients, 1 + random.below(4), random);
    CategoryRequest request{held_by(profiles), 7.0 * (seed % 3), 1 + random.below(clients)};
    for (std::int64_t& count : request.samples) count = random.below(count + 1) / (1 + seed % 2);
    const TestingSelector selector = testing_selector(profiles);
    const Seconds best = brute_force(profiles, request);
    if (best == kNever) {
      REQUIRE(refuses([&] { selector.by_category_exact(request); }, "the budget of"));
      REQUIRE(refuses([&] { selector.by_category(request); }, "the budget of"));
      continue;
    }
    const TestPlan plan = selector.by_category_exact(request);
    check_plan(plan, profiles, request);
    REQUIRE(plan.makespan == doctest::Approx(best).epsilon(1e-12));

    request.budget.reset();
    const HeuristicPlan heuristic = selector.by_category(request);
    check_plan(heuristic, profiles, request);
    REQUIRE(heuristic.makespan == selector.by_category_exact(request).makespan);  // All are listed.
  }
}

TEST_CASE("the heuristic widens its search until it finds a rare category") {
  Profiles profiles(300, {{50, 0}, 1, 1});
  profiles.resize(600, {{0, 1}, 1, 1});
  const CategoryRequest request{.samples = {10, 2}};
  const HeuristicPlan plan = testing_selector(profiles).by_category(request);
  check_plan(plan, profiles, request);
  CHECK(plan.picks == 3);
  CHECK(plan.shortlist.size() == 200);
}

TEST_CASE("the exact mode refuses past its limits, which only a budget brings") {
  Random random(1);
  const Profiles profiles = any_profiles(1200, 4, random);
  const TestingSelector selector = testing_selector(profiles);
  CategoryRequest request{.samples = {40, 40, 40, 40}};
  check_plan(selector.by_category_exact(request), profiles, request);
  request.budget = 12;
  CHECK(refuses([&] { selector.by_category_exact(request); }, "at most 1,000 clients"));
  CHECK(refuses([&] { selector.by_category_exact(request, {2000, 1000}); }, "reached its limit"));
}

TEST_CASE("a request that cannot be met names the short category or the budget") {
  const TestingSelector selector = testing_selector({{{3, 0}, 1, 1}, {{4, 0}, 1, 1}});
  const auto both_refuse = [&](const CategoryRequest& request, const std::string& words) {
    return refuses([&] { selector.by_category(request); }, words) &&
           refuses([&] { selector.by_category_exact(request); }, words);
  };
  CHECK(both_refuse({.samples = {8, 0}}, "category 0 is short: the request is for 8 samples"));
  CHECK(both_refuse({.samples = {1, 1}, .names = {"cat", "dog"}}, "\"dog\" is short"));
  CHECK(both_refuse({.samples = {5, 0}, .budget = 1}, "the budget of 1 client"));
  CHECK(both_refuse({.samples = {1, 0}, .budget = 0}, "the budget of 0 clients"));
  CHECK(both_refuse({.samples = {-1, 0}}, "category 0 is -1"));
  CHECK(both_refuse({.samples = {1}}, "number of categories"));
  CHECK(both_refuse({.samples = {1, 0}, .model_size = kNever}, "the model's size"));
  CHECK(selector.by_category({.samples = {7, 0}}).assignments.size() == 2);
  CHECK(selector.by_category({.samples = {0, 0}}).assignments.empty());
  CHECK(refuses([] { TestingSelector().by_category({}); }, "no clients"));
}

TEST_CASE("profiles are inserted and overwritten under the caller's ids") {
  TestingSelector selector;
  const auto fastest = [&] {
    return selector.by_category({.samples = {1}}).assignments.at(0).client;
  };
  selector.update(ClientIds{70, 5}, {{{1}, 10, 1}, {{1}, 20, 1}});
  CHECK(fastest() == 70);
  selector.update(ClientIds{70}, {{{1}, 30, 1}});
  CHECK(fastest() == 5);
  selector.update(ClientIds{9}, {{{1}, 5, 1}});
  CHECK(fastest() == 9);

  CHECK(refuses([&] { selector.update(ClientIds{1, 2}, {{{1}, 1, 1}}); }, "1 profile for 2"));
  for (const ClientProfile& bad :
       Profiles{{{1, 1}, 1, 1}, {{-1}, 1, 1}, {{1}, std::nan(""), 1}, {{1}, 1, 0}}) {
    CHECK(refuses([&] { selector.update(ClientIds{1, 2}, {{{1}, 1, 1}, bad}); }, "client 2: "));
  }
  CHECK(fastest() == 9);
}

TEST_CASE("a quota is exact at the instant that a sample finishes") {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const Holder holder{
        .total = 1000, .per_sample = random.uniform(), .transfer = random.uniform()};
    const auto count = static_cast<std::int64_t>(1 + random.below(1000));
    REQUIRE(holder.quota_by(holder.time_for(count)) == count);
    REQUIRE(holder.quota_by(std::nextafter(holder.time_for(count), 0.0)) == count - 1);
  }
}

TEST_CASE("selection by deviation honours its confidence and over-commit, within the pool") {
  const TestingSelector selector = testing_selector(Profiles(1000, {{1}, 1, 1}));
  const DeviationRequest request{.tolerance = 10, .range = 100, .overcommit = 1.5};
  const DeviationChoice choice = selector.by_deviation(request, 1);
  CHECK(choice.size.needed == 75);
  CHECK(choice.invited.size() == 112);
  CHECK(std::ranges::includes(first_clients(1000), sorted(choice.invited)));
  CHECK(selector.by_deviation(request, 1).invited == choice.invited);
  CHECK(selector.by_deviation(request, 2).invited != choice.invited);
  CHECK(sample_size({10, 100, 0.95}, 1000).needed > choice.size.needed);
  CHECK(sample_size({1e-3, 100}, 4).needed == 4);
  CHECK(sample_size({1e-3, 100}, 4).invited == 4);
  CHECK(sample_size({1e300, 1}, 4).needed == 1);
  CHECK(refuses([] { sample_size({0, 1}, 4); }, "tolerance"));
  CHECK(refuses([] { sample_size({1, 0}, 4); }, "range"));
  CHECK(refuses([] { sample_size({1, 1, 1}, 4); }, "confidence"));
  CHECK(refuses([] { sample_size({1, 1}, 0); }, "no clients"));
}

TEST_SUITE_END();

}  // namespace drover::test
