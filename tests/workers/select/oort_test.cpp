#include "drover/workers/select/oort.h"

#include <doctest/doctest.h>

#include <cmath>

#include "workers/select/pool.h"

namespace drover::test {
namespace {

OortSelector pool_of(std::size_t size, const OortOptions& options = {}) {
  return {std::vector<ClientPrior>(size, {1, 1}), 1, options};
}

double score_of(const OortSelector& selector, ClientId client) {
  const std::vector<WeightedClient>& scored = selector.trace().explored;
  const auto found = std::ranges::find(scored, client, &WeightedClient::client);
  REQUIRE(found != scored.end());
  return found->weight;
}

/// Plays rounds in which clients report as `truth` says. Returns the share that each was in.
std::vector<double> play(Selector& selector, const std::vector<ClientPrior>& truth,
                         std::size_t count, int rounds) {
  std::vector<double> shares(truth.size());
  for (int round = 0; round < rounds; ++round) {
    for (const ClientId client : selector.select(count)) {
      selector.observe({client, truth[client].utility, truth[client].duration});
      shares[client] += 1.0 / rounds;
    }
  }
  return shares;
}

}  // namespace

TEST_SUITE_BEGIN("workers");

TEST_CASE("Oort explores the whole round while nobody is explored") {
  OortSelector selector = pool_of(10, {.exploration_factor = 0, .exploration_min = 0});
  CHECK(selector.select(4).size() == 4);
  CHECK(selector.trace().explore_count == 4);
}

TEST_CASE("Oort fills the round, afresh, once the unexplored run out") {
  OortSelector selector = pool_of(6);
  for (const ClientId client : selector.select(5)) selector.observe({client, 1, 1});
  for (const ClientId client : selector.select(4)) selector.observe({client, 1, 1});
  CHECK(selector.trace().explore_count == 1);
  CHECK(selector.trace().exploit_count == 3);
  for (const ClientIds& available : {ClientIds{0, 1, 2}, ClientIds{3, 4, 5}, first_clients(6)}) {
    CHECK(sorted(selector.select(available, available.size())) == available);
    CHECK(selector.trace().explore_count == 0);
  }
}

TEST_CASE("Oort's blacklist rounds its cap down, and readmits the least used") {
  OortSelector selector = pool_of(5, {.blacklist_rounds = 0, .blacklist_max_len = 0.7});
  for (ClientId client = 0; client < 5; ++client) {
    for (int i = 0; i <= client; ++i) selector.observe({client, 1, 1});
  }
  CHECK(sorted(selector.select(2)) == ClientIds{0, 1});
  CHECK(selector.trace().blacklist == ClientIds{4, 3, 2});
  CHECK(sorted(selector.select(3)) == ClientIds{0, 1, 2});
  CHECK(sorted(selector.select(ClientIds{0, 3, 4}, 2)) == ClientIds{0, 3});
}

TEST_CASE("Oort scores by the bonus alone when no utility is positive, even at stamp 0") {
  OortSelector selector = pool_of(3);
  for (const ClientId client : first_clients(3)) selector.observe({client, 0, 1, 0});
  CHECK(selector.select(2).size() == 2);
  CHECK(score_of(selector, 0) == 0);
  selector.select(2);
  CHECK(score_of(selector, 0) == doctest::Approx(std::sqrt(0.1 * std::log(2))));
}

TEST_CASE("Oort ranks a utility of 0 last") {
  OortSelector selector = pool_of(3);
  selector.observe(std::vector<Feedback>{{0, 0, 1}, {1, 100, 1}, {2, 101, 1}});
  CHECK(sorted(selector.select(2)) == ClientIds{1, 2});
  CHECK(score_of(selector, 0) == 0);
}

TEST_CASE("Oort's pacer hears only from the exploited who have reported since") {
  OortSelector selector = pool_of(2);
  selector.observe(std::vector<Feedback>{{0, 5, 1}, {1, 50, 1}});
  selector.select(2);
  selector.observe({0, 7, 1});
  selector.select(2);
  CHECK(selector.trace().pacer_entry == doctest::Approx(7 / 1.0001));
  selector.select(2);
  CHECK(selector.trace().pacer_entry == 0);
}

TEST_CASE("a small pool leaves its stragglers out, and takes them back when they recover") {
  std::vector<ClientPrior> truth(8, {1, 1});
  truth[2].duration = truth[5].duration = 8;
  OortSelector selector = pool_of(8, oort_defaults(8, Shards::alike));
  const std::vector<double> slow = play(selector, truth, 4, 400);
  CHECK(slow[2] + slow[5] < 0.06);
  CHECK(selector.pace().round_threshold == 30);
  truth[2].duration = 1;
  const std::vector<double> later = play(selector, truth, 4, 400);
  CHECK(later[2] > 0.3);
  CHECK(later[5] < 0.03);
}

TEST_CASE("the longest idle go first") {
  OortSelector selector = pool_of(4, {.max_idle = 3});
  for (int round = 0; round < 5; ++round) selector.select(0);
  selector.observe(std::vector<Feedback>{{0, 9, 1, 5}, {1, 0, 9, 3}, {2, 0, 9, 1}, {3, 0, 9, 4}});
  CHECK(selector.select(1) == ClientIds{2});
  CHECK(selector.state().at("exploited").empty());
  CHECK(selector.select(3) == ClientIds{2, 1, 3});
}

TEST_CASE("a job that fills one slot at a time still explores") {
  OortSelector selector = pool_of(100, oort_defaults(100, Shards::skewed));
  play(selector, std::vector<ClientPrior>(100, {1, 1}), 1, 2000);
  CHECK(std::ranges::all_of(selector.records(), &ClientRecord::explored));
}

TEST_CASE("speed alone ignores utility, and utility alone ignores speed") {
  std::vector<ClientPrior> truth(4, {1, 1});
  truth.resize(8, {100, 10});
  const auto share_of_fast = [&](Criterion criterion) {
    OortOptions options = oort_defaults(8, Shards::skewed);
    options.criterion = criterion;
    OortSelector selector = pool_of(8, options);
    const std::vector<double> shares = play(selector, truth, 2, 400);
    CHECK((selector.pace().preferred_duration == kNever) == (criterion == Criterion::utility));
    return std::accumulate(shares.begin(), shares.begin() + 4, 0.0) / 2;
  };
  CHECK(share_of_fast(Criterion::speed) > 0.9);
  CHECK(share_of_fast(Criterion::utility) < 0.1);
}

TEST_SUITE_END();

}  // namespace drover::test
