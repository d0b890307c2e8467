// Servers and clients on the in-memory transport. Under SGD with a step of 1, worker w pushes -1 at
// every index equal to w modulo the number of workers. So the weights that anyone reads spell out,
// for each shard, exactly how many of each worker's pushes it has applied.
#include "drover/ps/server/server.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>

#include "drover/ps/client/client.h"
#include "drover/ps/net/rendezvous.h"
#include "drover/ps/server/dense_store.h"

#include "simulation/virtual_clock.h"
#include "support/cluster.h"
#include "support/scratch.h"

namespace drover::test {
namespace {

constexpr std::size_t kSize = 300;
constexpr std::size_t kArrays = 6;

struct Setup {
  int servers = 2;
  int workers = 4;
  Consistency consistency;
  double clip_norm = 0;
  int ranks_per_host = 2;
  MemoryNetwork::Delay delay;

  Sharding sharding() const {
    std::vector<int> ranks(servers);
    std::iota(ranks.begin(), ranks.end(), 0);
    return {kSize, ranks};
  }
};

/// What a worker's task is given.
struct Seat {
  const Setup& setup;
  int worker;
  Client& client;
  Clock& clock;
  std::span<float> window;

  std::span<float> array(std::size_t i) const {
    return window.subspan(i * window.size() / kArrays, window.size() / kArrays);
  }
  Ticket push(std::span<float> gradient, std::span<float> weights) const {
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      gradient[i] = static_cast<int>(i) % setup.workers == worker ? -1 : 0;
    }
    return client.push(gradient, {1, 1}, weights);
  }
  /// Each worker's pushes in `weights`, on one shard.
  std::vector<float> counts(std::span<const float> weights, int shard) const {
    const auto first = weights.begin() + static_cast<int>(setup.sharding().range_of(shard).begin);
    return {first, first + setup.workers};
  }
};

struct Result {
  std::vector<float> weights;
  std::string error;
};

Result run(Clock& clock, const Setup& setup, const std::function<void(const Seat&)>& work) {
  const Sharding sharding = setup.sharding();
  const OptimizerOptions sgd{.name = "sgd"};
  const Learning learning{sgd, {.lr = 1}, setup.clip_norm};
  Result result;
  const auto errors = run_nodes(
      clock, {setup.servers + setup.workers, setup.ranks_per_host, setup.delay}, [&](Node& node) {
        Rendezvous rendezvous(node, 1e4);
        const auto barrier = [&] { rendezvous.gather("", "working"), rendezvous.broadcast(""); };
        const std::span<std::byte> window =
            node.open_window(kArrays * sharding.size() * sizeof(float));
        if (node.rank() < setup.servers) {
          const Groups groups = Groups::alone(setup.workers);
          const Server server(
              node, {node.rank(), sharding.ranks(), setup.consistency, groups, setup.clip_norm > 0},
              std::make_unique<DenseStore>(
                  node, DenseStore::Options{node.rank(), sharding, learning, groups}));
          return barrier(), barrier();
        }
        Client client(node, {node.rank() - setup.servers, sharding, 50});
        const Seat seat{setup,
                        node.rank() - setup.servers,
                        client,
                        clock,
                        {reinterpret_cast<float*>(window.data()), kArrays * sharding.size()}};
        node.run({[&] { work(seat); }});
        barrier();
        if (seat.worker == 0) {
          node.run({[&] { client.wait(client.peek(seat.array(0))); }});
          result.weights.assign(seat.array(0).begin(), seat.array(0).end());
        }
        barrier();
      });
  if (errors[0]) result.error = errors[0]->what();
  return result;
}

void check_all_equal(const Result& result, float value) {
  REQUIRE(result.error == "");
  CHECK(std::ranges::count(result.weights, value) == std::ssize(result.weights));
}

/// Runs 25 steps with one slow worker, and returns the most that any reader was ahead.
float greatest_lead(std::uint64_t seed, Consistency consistency) {
  VirtualClock clock(seed);
  const Setup setup{1 + static_cast<int>(seed % 3),
                    4,
                    consistency,
                    0,
                    1 + static_cast<int>(seed % 4),
                    seeded_delays(seed)};
  float lead = 0;
  const Result result = run(clock, setup, [&](const Seat& seat) {
    Random random(seed + 100 * seat.worker);
    for (int step = 1; step <= 25; ++step) {
      clock.sleep(random.uniform(0, seat.worker == 3 ? 0.8 : 0.02));
      if (random.below(2) == 0) {
        seat.client.wait(seat.push(seat.array(1), seat.array(0)));
      } else {
        seat.client.wait(seat.push(seat.array(1), {}));
        seat.client.wait(seat.client.pull(seat.array(0)));
      }
      for (int shard = 0; shard < setup.servers; ++shard) {
        const std::vector<float> counts = seat.counts(seat.array(0), shard);
        CHECK(counts[seat.worker] == step);
        lead = std::max(lead, static_cast<float>(step) - std::ranges::min(counts));
      }
    }
  });
  check_all_equal(result, 25);
  return lead;
}

void push_three_at_a_time(const Seat& seat) {
  for (int round = 0; round < 10; ++round) {
    std::vector<Ticket> tickets;
    for (std::size_t i = 0; i < 3; ++i)
      tickets.push_back(seat.push(seat.array(i), seat.array(3 + i)));
    for (std::size_t i = 3; i-- > 0;) seat.client.wait(tickets[i]);
  }
}

}  // namespace

TEST_SUITE_BEGIN("ps");

TEST_CASE("the SSP bound is reached and never passed, under seeded delays") {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const std::int64_t bound = std::array{0, 1, 2, 5}[seed / 6];
    CHECK(greatest_lead(seed, {Sync::ssp, bound}) == bound);
  }
}

TEST_CASE("in async nobody waits for the slow worker") {
  for (std::uint64_t seed = 0; seed < 4; ++seed) CHECK(greatest_lead(seed, {Sync::async}) > 12);
}

TEST_CASE("with requests in flight, every push is applied once, in every mode") {
  for (std::uint64_t seed = 0; seed < 18; ++seed) {
    VirtualClock clock(seed);
    const Sync sync = std::array{Sync::async, Sync::ssp, Sync::bsp}[seed % 3];
    const int servers = std::array{1, 3, 7}[seed / 3 % 3];  // Seven leave two shards empty.
    const Setup setup{servers, 4, {sync, 1}, seed < 9 ? 0 : 1e9, 3, seeded_delays(seed)};
    check_all_equal(run(clock, setup, push_three_at_a_time), sync == Sync::bsp ? 7.5 : 30);
  }
}

TEST_CASE("the same on real threads" * doctest::test_suite("threads")) {
  for (const Sync sync : {Sync::async, Sync::ssp, Sync::bsp}) {
    SystemClock clock;
    check_all_equal(run(clock, {2, 4, {sync, 1}, 1e9, 3}, push_three_at_a_time),
                    sync == Sync::bsp ? 7.5 : 30);
  }
}

TEST_CASE("staleness is the updates between a worker's read and its push") {
  VirtualClock clock(1);
  const Setup setup{.servers = 3, .delay = seeded_delays(1)};
  std::int64_t total = 0;
  run(clock, setup, [&](const Seat& seat) {
    const auto version = [&](int shard) {
      const std::vector<float> counts = seat.counts(seat.array(0), shard);
      return std::llround(std::accumulate(counts.begin(), counts.end(), 0.0));
    };
    seat.client.wait(seat.client.pull(seat.array(0)));
    for (int step = 0; step < 20; ++step) {
      const std::array before{version(0), version(1), version(2)};
      const std::int64_t staleness = seat.client.wait(seat.push(seat.array(1), seat.array(0)));
      CHECK(staleness ==
            std::max({version(0) - before[0], version(1) - before[1], version(2) - before[2]}) - 1);
      total += staleness;
    }
  });
  CHECK(total > 100);
}

TEST_CASE("a synchronous round is weighted by samples, and its mean is what is clipped") {
  for (const double clip_norm : {0.0, 2.0}) {
    VirtualClock clock(1);
    const Setup setup{3, 3, {Sync::bsp}, clip_norm};
    const Result result = run(clock, setup, [&](const Seat& seat) {
      std::ranges::fill(seat.array(1), std::array{-8.0F, 4.0F, 1e9F}[seat.worker]);
      const Commit commit{std::array{3, 1, 0}[seat.worker], 1e6};
      CHECK(seat.client.wait(seat.client.push(seat.array(1), commit)) == 0);
    });
    const double want = clip_norm == 0 ? 5 : 2 / std::sqrt(320.0);
    for (const float weight : result.weights) REQUIRE(weight == doctest::Approx(want));
  }
}

TEST_CASE("a gradient that is not finite fails the job, naming the worker and the step") {
  for (const Sync sync : {Sync::ssp, Sync::bsp}) {
    VirtualClock clock(1);
    const Result result = run(clock, {2, 2, {sync, 0}}, [&](const Seat& seat) {
      seat.client.wait(seat.push(seat.array(1), seat.array(0)));
      if (seat.worker == 1) seat.client.wait(seat.client.push(seat.array(1), {1, std::nan("")}));
    });
    CHECK_CONTAINS(result.error, sync == Sync::bsp ? "worker 1 (rank 3 on host1) at step 2 "
                                                   : "worker 1 (rank 3 on host1) at step 3 ");
  }
}

TEST_CASE("a wait has a deadline, and names the server") {
  VirtualClock clock(1);
  const Result result = run(clock, {2, 2, {Sync::bsp}}, [&](const Seat& seat) {
    if (seat.worker == 0) seat.client.wait(seat.push(seat.array(1), seat.array(0)));
  });
  CHECK_CONTAINS(result.error, "worker 0 waited 50 s for server 0 (rank 0 on host0)");
}

TEST_CASE("a client refuses arrays that it cannot send") {
  VirtualClock clock(1);
  run(clock, {1, 1}, [&](const Seat& seat) {
    std::vector<float> outside(seat.array(0).size());
    CHECK_CONTAINS(error_from([&] { seat.client.pull(outside); }),
                   "must lie in this rank's window");
    CHECK_CONTAINS(error_from([&] { seat.client.pull(seat.array(0).first(7)); }), "7 floats");
  });
}

TEST_SUITE_END();
}  // namespace drover::test
