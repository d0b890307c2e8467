#include <doctest/doctest.h>

#include <cmath>
#include <map>

#include "drover/workers/select/oort.h"

#include "support/vectors.h"
#include "workers/select/plans.h"

namespace drover::test {
namespace {

using nlohmann::json;

json section(const char* name) {
  json cases = load_vectors("oort.json").at(name);
  REQUIRE(!cases.empty());
  return cases;
}

/// Null stands for infinity.
void check_near(double got, const json& want, double tolerance = 1e-9) {
  INFO(got, " should be ", want.dump());
  if (want.is_null()) {
    CHECK(got == kNever);
  } else {
    CHECK(std::abs(got - want.get<double>()) <= tolerance * (1 + std::abs(want.get<double>())));
  }
}

OortOptions options_for(const json& test_case) {
  const json& config = test_case["config"];
  return {.exploration_factor = config["exploration_factor"],
          .exploration_decay = config["exploration_decay"],
          .exploration_min = config["exploration_min"],
          .sample_window = config["sample_window"],
          .round_threshold = config["round_threshold"],
          .round_penalty = config["round_penalty"],
          .pacer_step = config["pacer_step"],
          .pacer_delta = config["pacer_delta"],
          .clip_bound = config["clip_bound"],
          .cut_off_util = config["cut_off_util"],
          .blacklist_rounds = config["blacklist_rounds"],
          .blacklist_max_len = config["blacklist_max_len"]};
}

OortSelector selector_for(const json& test_case) {
  std::vector<ClientPrior> priors;
  for (const json& row : test_case["clients"]) {
    REQUIRE(row[0].get<std::size_t>() == priors.size());
    priors.push_back({row[1], row[2]});
  }
  return {priors, 1, options_for(test_case)};
}

void replay(Selector& selector, const json& feedback) {
  for (const json& row : feedback) {
    selector.observe({row[0], row[1], row[2], row[3].get<std::int64_t>()});
  }
}

ClientIds pool_of(const std::vector<WeightedClient>& clients, std::size_t size) {
  ClientIds pool;
  for (std::size_t i = 0; i < size; ++i) pool.push_back(clients.at(i).client);
  return sorted(pool);
}

void check_scores(const OortSelector& selector, const json& want) {
  const OortTrace& trace = selector.trace();
  CHECK(selector.round() == want["round"].get<std::int64_t>());
  CHECK(trace.exploit_count == want["exploit_count"].get<std::size_t>());
  CHECK(trace.explore_count == want["explore_count"].get<std::size_t>());
  CHECK(pool_of(trace.explored, trace.exploit_pool) == sorted(want["exploit_pool"]));
  std::map<ClientId, double> scores;
  for (const WeightedClient& entry : trace.explored) scores[entry.client] = entry.weight;
  REQUIRE(scores.size() == want["scores"].size());
  for (const json& row : want["scores"]) check_near(scores.at(row[0]), row[1]);
}

}  // namespace

TEST_SUITE_BEGIN("vectors");

TEST_CASE("Oort scores clients as FedScale does, round for round") {
  for (const json& history : section("histories")) {
    OortSelector selector = selector_for(history);
    for (const json& round : history["rounds"]) {
      INFO(history["name"].dump(), " round ", selector.round() + 1);
      replay(selector, round["feedback"]);
      ClientIds available = first_clients(history["clients"].size());
      for (const ClientId client : round["unavailable"]) std::erase(available, client);
      selector.select(available, history["k"]);
      const OortTrace& trace = selector.trace();
      check_near(trace.exploration, round["exploration"]);
      check_near(selector.pace().round_threshold, round["round_threshold"]);
      check_near(selector.pace().preferred_duration, round["preferred_duration"]);
      check_near(trace.scale.clip, round["clip_value"]);
      check_near(trace.scale.low, round["utility_min"]);
      check_near(trace.scale.range, round["utility_range"]);
      CHECK(sorted(trace.blacklist) == sorted(round["blacklist"]));
      check_scores(selector, round);
    }
  }
}

TEST_CASE("Oort's pacer moves as FedScale's does") {
  for (const json& test_case : section("pacer")) {
    OortSelector selector = selector_for(test_case);
    for (const json& round : test_case["rounds"]) {
      INFO(test_case["name"].dump(), " round ", selector.round() + 1);
      const std::int64_t stamp = std::max<std::int64_t>(1, selector.round());
      for (const json& row : test_case["clients"])
        selector.observe({row[0], round[0], row[2], stamp});
      selector.select(test_case["k"].get<std::size_t>());
      check_near(selector.trace().pacer_entry, round[1]);
      check_near(selector.pace().round_threshold, round[2]);
      check_near(selector.pace().preferred_duration, round[3]);
    }
  }
}

TEST_CASE("Oort's exploration decays as FedScale's does") {
  OortSelector selector(std::vector<ClientPrior>(4), 1, {});
  for (const json& rate : section("exploration_rates")) {
    selector.select(2);
    check_near(selector.trace().exploration, rate);
  }
}

TEST_CASE("Oort draws each client as often as FedScale does") {
  constexpr int kDraws = 4000;
  for (const json& test_case : section("frequencies")) {
    INFO(test_case["name"].dump());
    const std::size_t count = test_case["k"];
    OortSelector original = selector_for(test_case);
    replay(original, test_case["feedback"]);
    while (original.round() + 1 < test_case["round"].get<std::int64_t>()) original.select(count);
    const SelectorState before = original.state();
    original.select(count);
    check_scores(original, test_case);
    const ClientIds explorable = test_case["explore_pool"];
    CHECK(pool_of(original.trace().unexplored, original.trace().explore_pool) ==
          sorted(explorable));

    const std::vector<ClientPrior> priors(original.records().size());
    std::vector<double> share(priors.size());
    for (int seed = 0; seed < kDraws; ++seed) {
      OortSelector selector(priors, seed, options_for(test_case));
      selector.restore(before);
      for (const ClientId client : selector.select(count)) share[client] += 1.0 / kDraws;
    }
    const double noise = 1 / test_case["trials"].get<double>() + 1.0 / kDraws;
    for (ClientId client = 0; client < std::ssize(share); ++client) {
      INFO("client ", client);
      const double p = test_case["frequency"][client];
      CHECK(std::abs(share[client] - p) <= 5 * std::sqrt(p * (1 - p) * noise) + 0.001);
      if (!has(test_case["exploit_pool"], client) && !has(explorable, client)) {
        CHECK(share[client] == 0);
      }
    }
  }
}

TEST_CASE("the sample size for a deviation is FedScale's") {
  for (const json& row : section("deviation")) {
    const DeviationRequest request{row["tolerance"], row["range"], row["confidence"]};
    check_near(sample_size(request, row["clients"]).bound, row["n"]);
  }
}

TEST_CASE("plans by category match FedScale's greedy stage and HiGHS's optimum") {
  for (const json& test_case : section("category")) {
    INFO(test_case["name"].dump());
    std::vector<ClientProfile> profiles;
    for (std::size_t i = 0; i < test_case["samples"].size(); ++i) {
      profiles.push_back(
          {test_case["samples"][i], test_case["ms_per_sample"][i], test_case["bandwidth"][i]});
    }
    const TestingSelector selector = testing_selector(profiles);
    CategoryRequest request{test_case["request"], test_case["model_size"]};
    if (!test_case["budget"].is_null()) request.budget = test_case["budget"].get<std::size_t>();

    if (test_case["optimal_makespan"].is_null()) {
      CHECK_THROWS_AS(selector.by_category_exact(request), InputError);
    } else {
      const TestPlan plan = selector.by_category_exact(request);
      check_plan(plan, profiles, request);
      check_near(plan.makespan, test_case["optimal_makespan"], 1e-6);
    }
    if (test_case["heuristic_makespan"].is_null()) {
      CHECK_THROWS_AS(selector.by_category(request), InputError);
    } else {
      const HeuristicPlan plan = selector.by_category(request);
      check_plan(plan, profiles, request);
      check_near(plan.makespan, test_case["heuristic_makespan"], 1e-6);
      CHECK(plan.shortlist == test_case["heuristic_clients"].get<ClientIds>());
      CHECK(ClientIds(plan.shortlist.begin(), plan.shortlist.begin() + plan.picks) ==
            test_case["greedy_picks"].get<ClientIds>());
    }
  }
}

TEST_SUITE_END();

}  // namespace drover::test
