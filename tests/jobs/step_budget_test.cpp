#include "drover/jobs/train/step_budget.h"

#include <doctest/doctest.h>

#include <numeric>

#include "drover/core/random.h"

namespace drover::test {
namespace {

std::vector<BatchSchedule> sample(Sync sync, std::size_t rows, std::size_t workers,
                                  std::size_t batch) {
  std::vector<BatchSchedule> batch_schedules;
  for (std::size_t w = 0; w < workers; ++w) {
    const std::size_t mine = Share{w, workers}.rows_of(rows);
    const std::size_t pace =
        sync == Sync::async ? std::max<std::size_t>(mine, 1) : ceil_div(rows, workers);
    batch_schedules.push_back({mine, batch, static_cast<std::int64_t>(ceil_div(pace, batch))});
  }
  return batch_schedules;
}

Groups in_groups_of(std::size_t size, std::size_t workers) {
  std::vector<Groups::Members> groups(ceil_div(workers, size));
  for (std::size_t w = 0; w < workers; ++w) groups[w / size].push_back(static_cast<int>(w));
  return Groups(groups);
}

}  // namespace

TEST_CASE("whatever the order of reports, grants add up to the budget" *
          doctest::test_suite("jobs")) {
  for (std::uint64_t seed = 0; seed < 900; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Sync sync = std::array{Sync::async, Sync::ssp, Sync::bsp}[seed % 3];
    const std::size_t workers = 1 + random.below(6);
    const std::size_t rows = 1 + random.below(seed % 2 == 0 ? 8 : 200);
    const std::vector<BatchSchedule> batch_schedules =
        sample(sync, rows, workers, 1 + random.below(9));
    const bool plain =
        seed < 600;  // Groups and local steps may pass the budget, by part of a push.
    Milestone end;
    const bool by_steps = random.below(2) == 0;
    (by_steps ? end.steps : end.samples) = static_cast<std::int64_t>((1 + random.below(5)) * rows);

    std::vector<std::int64_t> granted(workers);
    std::vector<std::int64_t> batches(workers);
    std::int64_t samples = 0;  // Counted batch by batch, as the workers would.
    StepBudget budget(
        sync, in_groups_of(plain ? 1 : 1 + random.below(3), workers), batch_schedules, {}, end,
        [&](int worker, wire::Grant grant) {
          REQUIRE(grant.pushes > granted[worker]);
          const std::int64_t more = grant.pushes - std::exchange(granted[worker], grant.pushes);
          for (std::int64_t i = 0; i < more * grant.local_steps; ++i) {
            samples += std::ssize(batch_schedules[worker].positions_of(batches[worker]++));
          }
          samples -= static_cast<std::int64_t>(grant.rows_cut);
        });
    const auto lead = [&] { return static_cast<std::int64_t>(2 + random.below(20)); };
    while (!end.reached_by(budget.progress())) {
      if (!plain) budget.set_local_steps(1 + static_cast<std::int64_t>(random.below(4)));
      for (std::size_t w = 0; w < workers; ++w) budget.grant(static_cast<int>(w), lead(), end);
      REQUIRE(!budget.settled());
      while (!budget.settled()) {
        // In lock step, a worker that was granted more than the others would wait for ever.
        const std::int64_t spread = std::ranges::max(granted) - std::ranges::min(granted);
        if (sync != Sync::async) REQUIRE(spread <= (sync == Sync::ssp ? 1 : 0));
        const auto w = static_cast<int>(random.below(workers));
        const std::int64_t made = budget.pushes_of(w);
        budget.record(w, made + static_cast<std::int64_t>(random.below(granted[w] - made + 1)));
        if (random.below(4) > 0) budget.grant(w, lead(), end);
      }
    }
    CHECK(budget.progress().samples == samples);
    CHECK(budget.positions() == batches);
    if (by_steps) CHECK(budget.progress().steps == end.steps);
    if (!by_steps && plain) CHECK(samples == end.samples);
  }
}

}  // namespace drover::test
