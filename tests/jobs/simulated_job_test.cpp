// Whole jobs on the in-memory transport.
#include "support/simulated_job.h"

#include <doctest/doctest.h>

#include <set>

namespace drover::test {
namespace {

void check_completed(const Run& run) {
  REQUIRE_MESSAGE(!run.outcome.error, run.outcome.summary->error);
  CHECK(run.outcome.summary->status == Status::completed);
  CHECK(run.outcome.summary->progress.samples == 303);
  CHECK(run.outcome.summary->quality.train_loss < 1.0);  // It starts above log 3.
}

}  // namespace

TEST_SUITE_BEGIN("jobs");

TEST_CASE("jobs end on their budget under seeded delays, in every mode and layout") {
  for (std::uint64_t seed = 0; seed < 27; ++seed) {
    CAPTURE(seed);
    VirtualClock clock(seed);
    check_completed(simulate(clock, {3 + static_cast<int>(seed % 4), 3, seeded_delays(seed)},
                             Scratch(),
                             {{"sync", std::array{"async", "ssp", "bsp"}[seed % 3]},
                              {"servers", std::array{"auto", "2", "colocated"}[seed / 3 % 3]},
                              {"checkpoint-every", "0.3"}}));
  }
}

TEST_CASE("a hundred slots, which are filled several at a time, end exactly on their budget") {
  for (const char* sync : {"async", "ssp"}) {
    VirtualClock clock(1);
    const Run run = simulate(clock, {141, 1, seeded_delays(1)}, Scratch(),
                             {{"sync", sync},
                              {"servers", "1"},
                              {"participants", "130"},
                              {"steps", "401"},
                              {"data", "synthetic:classification,rows=2000,classes=3"},
                              {"device", "cpu"}});
    REQUIRE_MESSAGE(!run.outcome.error, run.outcome.summary->error);
    CHECK(run.outcome.summary->progress.steps == 401);
    CHECK(run.outcome.summary->quality.train_loss < 1.0);
  }
}

TEST_CASE("groups and allreduce finish under seeded delays") {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    VirtualClock clock(seed);
    Settings flags{{"sync", std::array{"async", "ssp", "bsp", "allreduce"}[seed % 4]},
                   {"checkpoint-every", "0.3"}};
    if (seed % 4 < 3) flags["group-size"] = std::array{"2", "3", "node"}[seed / 4 % 3];
    const Run run =
        simulate(clock, {5 + static_cast<int>(seed % 3), 3, seeded_delays(seed)}, Scratch(), flags);
    REQUIRE_MESSAGE(!run.outcome.error, run.outcome.summary->error);
    CHECK(run.outcome.summary->progress.samples - 303 < 3 * 8);  // Less than a group's batch over.
    CHECK(run.outcome.summary->quality.train_loss < 1.0);
  }
}

TEST_CASE("tables, local steps and compression finish under seeded delays, with frequent saves") {
  const std::array<Settings, 4> variants{{
      {{"data", "synthetic:sparse,rows=101,features=60"},
       {"model", "logistic"},
       {"weights", "table"}},
      {{"local-steps", "3"}, {"optimizer", "fedbuff"}},
      {{"compress", "topk:0.3"}, {"group-size", "2"}},
      {{"local-steps", "auto:2"}, {"optimizer", "oaa"}, {"sync", "bsp"}, {"epochs", "9"}},
  }};
  for (std::uint64_t seed = 0; seed < 36; ++seed) {
    CAPTURE(seed);
    VirtualClock clock(seed);
    Settings flags = variants[seed % 4];
    flags.merge(Settings{{"sync", std::array{"async", "ssp", "bsp"}[seed % 3]},
                         {"max-staleness", std::to_string(seed / 12)},
                         {"servers", seed % 5 < 2 ? "colocated" : "2"},
                         {"checkpoint-every", "0.2"}});
    const Run run = simulate(clock, {5, 3, seeded_delays(seed)}, Scratch(), flags);
    REQUIRE_MESSAGE(!run.outcome.error, run.outcome.summary->error);
    CHECK(run.outcome.summary->progress.samples >= 303);
  }
}

TEST_CASE("selection finishes under seeded delays, and counts each push once") {
  const std::array<Settings, 5> variants{{
      {{"local-steps", "3"}},
      {{"group-size", "2"}, {"clip-norm", "1"}},
      {{"data", "synthetic:sparse,rows=101"}, {"model", "logistic"}, {"weights", "table"}},
      {{"clients", "30"}, {"partition", "dirichlet:0.2"}},
      {{"compress", "bf16"}, {"partition", "dirichlet:0.01"}},
  }};
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    VirtualClock clock(seed);
    Settings flags = variants[seed % 5];
    flags.merge(Settings{{"sync", std::array{"bsp", "async", "bsp", "ssp"}[seed % 4]},
                         {"select", seed % 3 == 0 ? "random" : "oort"},
                         {"participants", std::to_string(1 + seed % 7)},
                         {"overcommit", seed < 40 ? "2" : "1"},
                         {"max-staleness", std::to_string(seed % 3)},
                         {"servers", seed % 2 == 0 ? "colocated" : "2"},
                         {"checkpoint-every", "0.2"}});
    // Every save checks the servers' counts against the coordinator's.
    const Run run = simulate(clock, {7, 3, seeded_delays(seed)}, Scratch(), flags);
    REQUIRE_MESSAGE(!run.outcome.error, run.outcome.summary->error);
    CHECK(run.outcome.summary->progress.samples >= 303);
  }
}

TEST_CASE("Oort and over-commit each stop waiting for a slow link") {
  const auto seconds = [](const char* select, const char* overcommit) {
    VirtualClock clock(1);
    const auto delay = [](int from, int to, std::size_t) {
      return from == 3 || to == 3 ? 0.05 : 0.001;
    };
    return simulate(clock, {7, 7, delay}, Scratch(),
                    {{"sync", "bsp"},
                     {"select", select},
                     {"participants", "3"},
                     {"overcommit", overcommit},
                     {"batch", "1"},
                     {"epochs", "9"},
                     {"eval-every", "9"}})
        .outcome.summary->train_seconds;
  };
  const Seconds waiting = seconds("random", "1");  // In simulated time.
  CHECK(seconds("oort", "1") < waiting / 4);
  CHECK(seconds("random", "1.3") < waiting / 4);
}

TEST_CASE("a group divides the servers' traffic by its size") {
  const auto bytes = [](const char* group_size) {
    VirtualClock clock(1);
    double total = 0;
    const auto count = [&](int from, int to, std::size_t size) {
      total += (from == 1) != (to == 1) && from + to > 1 ? static_cast<double>(size) : 0;
      return 1e-3;
    };
    simulate(clock, {6, 1, count}, Scratch(),
             {{"sync", "bsp"},
              {"servers", "2"},
              {"group-size", group_size},
              {"model", "mlp:500"},
              {"batch", "1"},
              {"eval-every", "3"}});
    return total;
  };
  CHECK(bytes("1") / bytes("4") == doctest::Approx(4).epsilon(0.06));  // Evaluations read it all.
}

TEST_CASE("bsp gives the same bits under any delays and servers, wherever it is stopped") {
  std::set<std::vector<float>> results;
  std::set<std::int64_t> stops;
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const Scratch out;
    Status status = Status::interrupted;
    for (int launch = 0; status == Status::interrupted; ++launch) {
      VirtualClock clock(seed);
      const int servers = 1 + static_cast<int>((seed + launch) % 3);
      Seconds began = 0;
      const auto interrupted = [&](int rank) {
        if (!std::filesystem::exists(out.path() / "checkpoint.h5")) began = clock.now();
        return launch == 0 && rank == 2 && clock.now() > began + 0.08 * static_cast<double>(seed);
      };
      const Run run = simulate(clock, {servers + 3, 2, seeded_delays(seed)}, out,
                               {{"sync", "bsp"},
                                {"servers", std::to_string(servers)},
                                {"clip-norm", "0.5"},
                                {"resume", "on"}},
                               interrupted);
      status = run.outcome.summary->status;
      stops.insert(run.outcome.summary->progress.steps);
      if (status == Status::completed) results.insert(run.weights);
    }
  }
  CHECK(results.size() == 1);
  CHECK(stops.size() > 4);
}

TEST_CASE("a slow worker holds up no asynchronous run") {
  const auto seconds = [](const char* sync) {
    VirtualClock clock(1);
    const auto delay = [](int from, int to, std::size_t) {
      return from == 3 || to == 3 ? 0.1 : 0.001;
    };
    return simulate(clock, {4, 4, delay}, Scratch(),
                    {{"sync", sync}, {"batch", "1"}, {"eval-every", "3"}})
        .outcome.summary->train_seconds;
  };
  CHECK(seconds("async") < seconds("bsp") / 15);  // In simulated time.
}

TEST_CASE("a job on real threads" * doctest::test_suite("threads")) {
  for (const char* sync : {"async", "ssp", "bsp"}) {
    SystemClock clock;
    check_completed(
        simulate(clock, {4, 2}, Scratch(),
                 {{"sync", sync}, {"servers", "colocated"}, {"checkpoint-every", "0.001"}}));
    const Settings table{{"sync", sync},
                         {"servers", "colocated"},
                         {"checkpoint-every", "0.001"},
                         {"data", "synthetic:sparse,rows=101"},
                         {"model", "logistic"},
                         {"weights", "table"}};
    check_completed(simulate(clock, {4, 2}, Scratch(), table));
    CHECK(!simulate(clock, {4, 2}, Scratch(),
                    {{"sync", sync}, {"select", "oort"}, {"local-steps", "2"}})
               .outcome.error);
  }
  for (const Settings& flags :
       {Settings{{"sync", "allreduce"}}, Settings{{"sync", "bsp"}, {"group-size", "2"}}}) {
    SystemClock clock;
    check_completed(simulate(clock, {5, 3}, Scratch(), flags));
  }
}

TEST_SUITE_END();
}  // namespace drover::test
