// Whole jobs of reinforcement learning on the in-memory transport.
#include <doctest/doctest.h>

#include <sstream>

#include "drover/jobs/rl/rl.h"
#include "drover/jobs/rl/rl_flags.h"

#include "simulation/virtual_clock.h"
#include "support/cluster.h"
#include "support/scratch.h"

namespace drover::test {
namespace {

Summary simulate(Clock& clock, const MemoryNetwork::Options& network, Settings flags) {
  const Scratch out;
  flags.merge(Settings{{"env", "cartpole"},
                       {"algorithm", "impala"},
                       {"model", "mlp:8"},
                       {"envs-per-actor", "3"},
                       {"unroll", "4"},
                       {"batch", "4"},
                       {"steps", "40"},
                       {"checkpoint-every", "60"},
                       {"threads", "1"},
                       {"device", "cpu"},
                       {"out", out.path()}});
  const RlConfig config = rl_flags().configure(flags);
  std::ostringstream log;
  Console console(log, ProgressStyle::lines, {});
  Outcome first;
  on_every_rank(clock, network, [&](Transport& transport) {
    const Outcome outcome = reinforce(transport, clock, config, {console});
    if (transport.rank() == 0) first = outcome;
  });
  REQUIRE_MESSAGE(!first.error, text_of(first.error));
  return *first.summary;
}

}  // namespace

TEST_SUITE_BEGIN("rl");

TEST_CASE("IMPALA ends on its budget, within its lag, under seeded delays and in every layout") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const int learners = 1 + static_cast<int>(seed % 3);
    const int servers = static_cast<int>(seed / 3 % 3);
    const std::int64_t lag = std::array{0, 2, 50, 1, 7}[seed % 5];
    VirtualClock clock(seed);
    const Summary summary =
        simulate(clock, {learners + servers + static_cast<int>(seed % 4), 2, seeded_delays(seed)},
                 {{"learners", std::to_string(learners)},
                  {"servers", servers > 0 ? std::to_string(servers) : "auto"},
                  {"max-lag", std::to_string(lag)},
                  {"queue", std::to_string(seed % 2)},
                  {"select", seed % 7 < 2 ? "oort" : "all"},
                  {"checkpoint-every", "0.5"}});
    CHECK(summary.status == Status::completed);
    CHECK(summary.progress == Progress{40, 40L * 16 * learners});
    CHECK(summary.play->policy_lag_max <= lag);
  }
}

TEST_CASE("every other algorithm ends on its budget, under seeded delays and in every layout") {
  const std::vector<Settings> algorithms{
      {{"algorithm", "ppo"}, {"epochs", "2"}, {"minibatch", "8"}},
      {{"algorithm", "appo"}, {"epochs", "2"}, {"minibatch", "8"}},
      {{"algorithm", "dqn"}, {"replay-size", "64"}, {"replay-start", "20"}, {"minibatch", "64"}},
      {{"algorithm", "a3c"}, {"batch", "auto"}, {"learners", "1"}},
      {{"algorithm", "es"}, {"unroll", "auto"}, {"envs-per-actor", "1"}, {"learners", "1"}}};
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    const int learners = 1 + static_cast<int>(seed % 2);
    const int servers = static_cast<int>(seed / 2 % 3);
    const bool selects = seed % 7 < 2;
    Settings flags = algorithms[seed % algorithms.size()];
    flags.merge(Settings{{"learners", std::to_string(learners)},
                         {"servers", servers > 0 ? std::to_string(servers) : "auto"},
                         {"select", selects ? "oort" : "all"},
                         {"evaluate-every", "200"},
                         {"evaluate-episodes", "1"},
                         {"checkpoint-every", "0.5"}});
    const int ranks = learners + servers + static_cast<int>(seed / 6 % 5);
    VirtualClock clock(seed);
    const Summary summary = simulate(clock, {ranks, 2, seeded_delays(seed)}, flags);
    CHECK(summary.status == Status::completed);
    CHECK(summary.progress.steps >= 40);
    CHECK(summary.progress.steps < 40 + 16);  // The rest of a batch, or each actor's last push.
    CHECK(summary.checkpoint_step == summary.progress.steps);
    if (flags["algorithm"] == "ppo" || flags["algorithm"] == "es")
      CHECK(summary.play->policy_lag_max == 0);
  }
}

TEST_CASE("PPO neither waits for actors that rest, nor goes on asking for too much after a delay") {
  const auto run = [](const char* selector, Seconds hiccup) {
    VirtualClock clock(1);
    const auto delay = [&](int, int, std::size_t) {
      return clock.now() > 0.5 && clock.now() < 0.51 ? hiccup : 0.001;
    };
    return simulate(clock, {5, 5, delay},
                    {{"algorithm", "ppo"},
                     {"epochs", "1"},
                     {"batch", "12"},
                     {"steps", "500"},
                     {"select", selector}});
  };
  CHECK(run("random", 0.001).train_seconds < 4 * run("all", 0.001).train_seconds);  // Simulated.
  CHECK(run("all", 1).play->steps_dropped <= 4 * 48);
}

TEST_CASE("PPO asks others in place of an actor that is slow") {
  const auto seconds = [&](Seconds slow) {
    VirtualClock clock(1);
    const auto delay = [&](int from, int to, std::size_t) {
      return from == 4 || to == 4 ? slow : 0.001;
    };
    const Settings flags{{"algorithm", "ppo"}, {"epochs", "1"}, {"batch", "12"}, {"steps", "2000"}};
    return simulate(clock, {5, 5, delay}, flags).train_seconds;
  };
  // In simulated time. Waiting for it would take 500 times as long. What remains is the tenth of a
  // second that passes before an actor counts as overdue, in batches of 4 ms.
  CHECK(seconds(0.5) < 4 * seconds(0.001));
}

TEST_CASE("a slow actor holds nobody up, however many learners there are") {
  for (const char* learners : {"1", "2"}) {
    const auto seconds = [&](Seconds slow) {
      VirtualClock clock(1);
      const auto delay = [&](int from, int to, std::size_t) {
        return from == 5 || to == 5 ? slow : 0.001;
      };
      return simulate(clock, {6, 6, delay}, {{"learners", learners}, {"steps", "400"}})
          .train_seconds;
    };
    CHECK(seconds(0.5) < 1.6 * seconds(0.001));  // In simulated time.
  }
}

TEST_CASE("a chosen actor that is late gives up its place") {
  VirtualClock clock(1);
  const auto delay = [&](int from, int to, std::size_t) {
    return from == 2 || to == 2 ? 20 : 0.001;
  };
  const Settings flags{
      {"select", "random"}, {"participants", "1"}, {"steps", "400"}, {"timeout", "1000"}};
  CHECK(simulate(clock, {3, 3, delay}, flags).train_seconds < 10);  // In simulated time.
}

TEST_CASE("the bottleneck is the end that is busy, or else the network") {
  const auto name = [](Seconds actors_idle, Seconds learner_idle) {
    return find_bottleneck({0.5, 0.5, 0, actors_idle, 1, 0, learner_idle}, {})->name;
  };
  CHECK(name(0.01, 3) == "actors");
  CHECK(name(3, 0.01) == "learner");
  CHECK(name(1, 1) == "network");
  CHECK(!find_bottleneck({}, {}));
  CHECK(find_bottleneck({1, 0, 0, 1.5, 1.5, 0, 1}, {.take_turns = true})->name == "learner");
  CHECK(find_bottleneck({1, 0, 0, 4, 1, 0, 4}, {.take_turns = true})->name == "network");
  CHECK(find_bottleneck({1, 1, 3}, {.learners = 0})->name == "network");
}

TEST_CASE("IMPALA on real threads" * doctest::test_suite("threads")) {
  for (const int ranks : {2, 4}) {
    SystemClock clock;
    CHECK(simulate(clock, {ranks, 2},
                   {{"learners", "2"},
                    {"select", ranks == 4 ? "oort" : "all"},
                    {"checkpoint-every", "0.001"}})
              .progress.steps == 40);
  }
}

TEST_SUITE_END();

}  // namespace drover::test
