#include <doctest/doctest.h>

#include <cmath>
#include <functional>

#include "drover/workers/select/overcommit.h"
#include "drover/workers/select/ranking.h"
#include "drover/workers/select/selectors.h"
#include "drover/workers/select/utility.h"

#include "workers/select/pool.h"

namespace drover::test {
namespace {

/// Often zero, and often equal to others.
double awkward(Random& random) {
  const std::size_t kind = random.below(3);
  return kind < 2 ? static_cast<double>(kind) : std::exp(5 * random.normal());
}

SelectorOptions any_options(const std::string& name, Random& random) {
  const auto up_to = [&](std::size_t most) { return static_cast<int>(random.below(most + 1)); };
  return {name,
          random.bits(),
          {.criterion = static_cast<Criterion>(up_to(2)),
           .exploration_factor = up_to(2) / 2.0,
           .exploration_min = up_to(4) / 4.0,
           .explore_by_chance = up_to(1) == 1,
           .sample_window = 1 + up_to(4) / 2.0,
           .round_threshold = 25.0 * up_to(4),
           .round_penalty = 1.0 * up_to(3),
           .pacer_step = 1 + up_to(3),
           .clip_bound = up_to(2) / 2.0,
           .cut_off_util = up_to(2) / 2.0,
           .pool_factor = 1.0 + up_to(2),
           .blacklist_rounds = up_to(3) - 1,
           .blacklist_max_len = up_to(3) / 3.0,
           .max_idle = up_to(5)}};
}

std::vector<ClientPrior> any_priors(std::size_t count, Random& random) {
  std::vector<ClientPrior> priors(count);
  for (ClientPrior& prior : priors) prior = {awkward(random), awkward(random)};
  return priors;
}

/// Most of the chosen report.
void report(Selector& selector, const ClientIds& chosen, Random random) {
  for (const ClientId client : chosen) {
    if (random.below(5) > 0) selector.observe({client, awkward(random), awkward(random)});
  }
}

}  // namespace

TEST_SUITE_BEGIN("workers");

TEST_CASE("every selector returns as many distinct, available clients as it can") {
  for (const std::string& name : selectors().names()) {
    for (int seed = 0; seed < 300; ++seed) {
      INFO(name, " with seed ", seed);
      Random random(seed);
      const std::size_t size = random.below(14);
      const auto selector = make_selector(any_priors(size, random), any_options(name, random));
      for (int round = 0; round < 20; ++round) {
        ClientIds available = first_clients(size);
        if (round % 2 == 1)
          std::erase_if(available, [&](ClientId) { return random.below(3) == 0; });
        const std::size_t count = random.below(size + 2);
        const ClientIds chosen = sorted(selector->select(available, count));
        REQUIRE(chosen.size() ==
                (name == "all" ? available.size() : std::min(count, available.size())));
        REQUIRE(std::ranges::includes(available, chosen));  // A repeat would fail this too.
        report(*selector, chosen, Random(random.bits()));
      }
    }
  }
}

TEST_CASE("a restored selector makes the choices that the original does") {
  for (const std::string& name : selectors().names()) {
    for (int seed = 0; seed < 40; ++seed) {
      INFO(name, " with seed ", seed);
      Random random(seed);
      const SelectorOptions options = any_options(name, random);
      const auto original = make_selector(any_priors(20, random), options);
      for (int round = 0; round < 20; ++round) {
        const auto copy = make_selector(std::vector<ClientPrior>(20), options);
        copy->restore(original->state());
        const ClientIds chosen = original->select(4);
        REQUIRE(copy->select(4) == chosen);
        REQUIRE(copy->state() == original->state());
        REQUIRE(copy->pace().preferred_duration == original->pace().preferred_duration);
        report(*original, chosen, Random(random.bits()));
      }
    }
  }
}

TEST_CASE("a damaged state is refused by its column's name, and changes nothing") {
  const auto selector = make_selector(std::vector<ClientPrior>(3, {1, 1}), {});
  report(*selector, selector->select(3), Random(1));
  const SelectorState earlier = selector->state();
  selector->select(2);
  const SelectorState now = selector->state();
  const auto check_refused = [&](const std::string& name, const SelectorState& state) {
    CHECK(refuses([&] { selector->restore(state); }, name));
    CHECK(selector->state() == now);
  };
  for (const auto& column : earlier) {
    SelectorState state = earlier;
    std::vector<double>& values = state[column.first];
    values.assign(std::max<std::size_t>(1, values.size()), std::nan(""));
    check_refused(column.first, state);
    values.assign(7, 3);
    check_refused(column.first, state);
    state.erase(column.first);
    check_refused(column.first, state);
  }
}

TEST_CASE("the order and repeats of the available clients do not matter") {
  for (const std::string& name : selectors().names()) {
    const std::vector<ClientPrior> priors(9, {1, 1});
    CHECK(make_selector(priors, {name})->select(ClientIds{8, 2, 2, 5, 0, 8}, 3) ==
          make_selector(priors, {name})->select(ClientIds{0, 2, 5, 8}, 3));
  }
}

TEST_CASE("unknown clients and figures that are negative or not finite are rejected") {
  const auto selector = make_selector(std::vector<ClientPrior>(2), {});
  const SelectorState before = selector->state();
  for (const double bad : {-1.0, kNever, std::nan("")}) {
    CHECK_THROWS_AS(selector->observe({0, bad, 1}), Error);
    CHECK_THROWS_AS(selector->observe(std::vector<Feedback>{{0, 1, 1}, {1, 1, bad}}), Error);
    CHECK_THROWS_AS(make_selector(std::vector<ClientPrior>{{1, bad}}, {}), Error);
  }
  for (const ClientId unknown : {-1, 2}) {
    CHECK_THROWS_AS(selector->observe({unknown, 1, 1}), Error);
    CHECK_THROWS_AS(selector->select(ClientIds{unknown}, 1), Error);
  }
  CHECK_THROWS_AS(selector->observe({0, 1, 1, -1}), Error);
  CHECK(selector->state() == before);
}

TEST_CASE("bad settings are refused by name") {
  CHECK(refuses([] { make_selector({}, {"fastest"}); }, "all, oort or random"));
  CHECK(refuses([] { make_selector({}, {.oort = {.pacer_step = 0}}); }, "pacer_step is 0"));
  CHECK(refuses([] { make_selector({}, {.oort = {.clip_bound = std::nan("")}}); }, "clip_bound"));
  CHECK(refuses([] { overcommitted(4, 0.9, 8); }, "overcommit is 0.9"));
}

TEST_CASE("feedback is stamped with the round that chose the client") {
  const auto selector = make_selector(std::vector<ClientPrior>(2), {});
  for (const ClientId client : {1, 0, 1, 1}) selector->select(ClientIds{client}, 1);
  selector->observe({0, 1, 1});
  CHECK(selector->record(0).stamp == 2);
}

TEST_CASE("random selection is uniform") {
  const auto selector = make_selector(std::vector<ClientPrior>(10), {"random"});
  std::vector<int> turns(10);
  for (int round = 0; round < 3000; ++round) {
    for (const ClientId client : selector->select(3)) ++turns[client];
  }
  for (const int count : turns) CHECK(std::abs(count - 900) < 125);
}

TEST_CASE("utility takes in every batch of the round") {
  const Workload workload{.local_steps = 2, .batch_size = 2, .transfer = 10};
  SquaredLosses losses;
  CHECK(workload.utility(0, losses) == 0);
  losses.add(std::vector<float>{3, 3});
  losses.add(std::vector<float>{3, 13});
  CHECK(workload.utility(100, losses) == doctest::Approx(4 * 7));
  CHECK(workload.utility(3, losses) == doctest::Approx(3 * 7));
  CHECK(workload.prior(3, 0.5, 5).utility == 3);
  CHECK(workload.prior(3, 0.5, 5).duration == 8);
}

TEST_CASE("over-commit leaves a small pool a spare, and never exceeds the pool") {
  CHECK(overcommitted(3, 1.3, 8) == 4);
  CHECK(overcommitted(4, 1, 8) == 4);
  CHECK(overcommitted(7, 1.3, 8) == 8);
  CHECK(overcommitted(50, 1.1, 64) == 55);
  CHECK(overcommitted(15, 1.3, 1000) == 19);
  CHECK(overcommitted(100, 1.15, 1000) == 115);
}

TEST_CASE("the late get the round's mean utility and their own duration") {
  const auto selector = make_selector(std::vector<ClientPrior>(4, {9, 1}), {});
  observe_round(*selector, std::vector<Feedback>{{0, 2, 1}, {1, 4, 1}},
                std::vector<LateClient>{{2, 8}});
  CHECK(selector->record(2).utility == 3);
  CHECK(selector->record(2).duration == 8);
  observe_round(*selector, {}, std::vector<LateClient>{{3, 5}});
  CHECK(selector->record(3).utility == 9);
  CHECK(selector->record(3).duration == 5);
}

TEST_CASE("ranking without sorting agrees with sorting") {
  Random random(1);
  for (const int size : {1, 7, 40'000}) {
    std::vector<double> values(size);
    std::vector<WeightedClient> clients;
    for (double& value : values) {
      value = awkward(random);
      clients.push_back({static_cast<ClientId>(clients.size()), value});
    }
    ClientIds order = first_clients(size);
    std::ranges::stable_sort(order, std::greater(),
                             [&](ClientId client) { return values[client]; });
    for (const int count : {1, size / 50 + 1, size / 2 + 1, size}) {
      CHECK(best_of(clients, count) == ClientIds(order.begin(), order.begin() + count));
      std::vector<double> copy = values;
      CHECK(sorted_at(copy, size - count) == values[order[count - 1]]);
    }
  }
}

TEST_SUITE_END();

}  // namespace drover::test
