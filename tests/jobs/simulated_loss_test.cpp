// Whole jobs that lose workers, on the in-memory transport.
#include <doctest/doctest.h>

#include <numeric>

#include "support/simulated_job.h"

namespace drover::test {
namespace {

/// Ranks from 2 are workers, and some of them are cut off soon after training begins.
Run lose(std::uint64_t seed, const std::vector<int>& victims, const Scratch& out, Settings flags) {
  flags.merge(
      Settings{{"servers", "2"}, {"timeout", "2"}, {"checkpoint-every", "0.7"}, {"resume", "on"}});
  VirtualClock clock(seed);
  Seconds began = kNever;
  const auto start = [&] {
    if (began == kNever && exists(out.path() / "checkpoint.h5")) began = clock.now();
    return began;
  };
  return simulate(clock,
                  {6, seed / 8 % 2 == 0 ? 1 : 6, seeded_losses(seed, clock, victims, start, 1.5)},
                  out, flags);
}

std::int64_t samples_in_metrics(const Scratch& out) {
  const auto samples =
      hdf5::open_file(out.path() / "metrics.h5").open("train/samples").read<std::int64_t>();
  return std::reduce(samples.begin(), samples.end());
}

Settings variant(std::uint64_t seed) {
  const std::array<Settings, 8> variants{{
      {},
      {{"clip-norm", "0.5"}},
      {{"data", "synthetic:sparse,rows=101,features=60"},
       {"model", "logistic"},
       {"weights", "table"}},
      {{"compress", "topk:0.3"}, {"partition", "dirichlet:0.05"}},
      {{"select", "oort"}, {"participants", "3"}},
      {{"select", "random"}, {"participants", "2"}, {"overcommit", "1"}, {"clip-norm", "1"}},
      {{"select", "oort"}, {"participants", "4"}, {"partition", "dirichlet:0.01"}},
      {{"local-steps", "auto:2"}, {"optimizer", "oaa"}, {"sync", "bsp"}},
  }};
  Settings flags = variants[seed % variants.size()];
  flags.merge(Settings{{"sync", std::array{"async", "ssp", "bsp"}[seed % 3]}, {"epochs", "6"}});
  return flags;
}

}  // namespace

TEST_SUITE_BEGIN("faults");

// Every save checks the servers' counts against one another's and the coordinator's.
TEST_CASE("a tolerant job finishes, and scores every row, whenever its workers are lost") {
  std::size_t losses = 0;
  for (std::uint64_t seed = 0; seed < 144; ++seed) {
    CAPTURE(seed);
    Settings flags = variant(seed);
    flags["tolerate-failures"] = "on";
    std::vector victims{2, 3, 4, 5};
    Random(seed).shuffle(std::span(victims));
    victims.resize(1 + seed / 24 % 3);
    const Scratch out;
    const Run run = lose(seed, victims, out, flags);
    const Summary& summary = *run.outcome.summary;
    REQUIRE_MESSAGE(!run.outcome.error, text_of(run.outcome.error));
    CHECK(summary.progress.samples >= 606);
    CHECK(summary.progress.samples == samples_in_metrics(out));
    CHECK((summary.quality.train_loss && summary.quality.held_out.contains("test_loss")));
    losses += summary.lost.size();
  }
  CHECK(losses > 240);
}

TEST_CASE("without tolerance, or with nobody left, a job saves what it can and resumes") {
  int salvaged = 0;
  for (std::uint64_t seed = 0; seed < 72; ++seed) {
    CAPTURE(seed);
    Settings flags = variant(seed);
    flags.merge(Settings{{"checkpoint-every", "0"}, {"resume", "on"}});
    flags["epochs"] = "12";
    const bool everyone = seed >= 48;
    if (everyone) flags["tolerate-failures"] = "on";
    if (!everyone && seed % 16 == 0) flags["group-size"] = "2";
    const Scratch out;
    const Run run = lose(seed, everyone ? std::vector{2, 3, 4, 5} : std::vector{3}, out, flags);
    REQUIRE(run.outcome.error);
    CHECK(run.outcome.error->kind() == ErrorKind::lost_rank);
    CHECK_CONTAINS(run.outcome.summary->error, "has been silent for 2 s");
    salvaged += run.outcome.summary->checkpoint_step > 0 ? 1 : 0;

    const Run resumed = lose(seed, {}, out, flags);
    REQUIRE(!resumed.outcome.error);
    CHECK(resumed.outcome.summary->progress.samples == samples_in_metrics(out));
    if (run.outcome.summary->checkpoint_step > 0) CHECK(!resumed.outcome.summary->lost.empty());
    if (flags["sync"] == "bsp" && seed % 8 < 3 && !everyone)
      CHECK(resumed.weights == lose(seed, {}, Scratch(), flags).weights);
  }
  CHECK(salvaged > 36);
}

TEST_SUITE_END();

TEST_CASE("a worker is lost on real threads" * doctest::test_suite("threads")) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    SystemClock clock;
    int messages = 0;
    const auto cut = [&](int from, int to, std::size_t) {
      return (from == 3 || to == 3) && ++messages > 60 ? kNever : 0;
    };
    Settings flags = variant(seed);
    flags.merge(Settings{{"servers", "2"},
                         {"timeout", "1"},
                         {"checkpoint-every", "0.001"},
                         {"tolerate-failures", seed == 1 ? "off" : "on"}});
    flags["epochs"] = "30";
    CHECK(simulate(clock, {5, 2, cut}, Scratch(), flags).outcome.summary->lost.size() == 1);
  }
}

}  // namespace drover::test
