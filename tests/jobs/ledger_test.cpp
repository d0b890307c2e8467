#include "drover/jobs/ledger.h"

#include <doctest/doctest.h>

#include <numeric>

#include "drover/core/random.h"

namespace drover::test {

TEST_CASE("whatever the order of reports, grants add up to the budget" *
          doctest::test_suite("jobs")) {
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Sync sync = std::array{Sync::async, Sync::ssp, Sync::bsp}[seed % 3];
    const std::size_t workers = 1 + random.below(6);
    const std::size_t rows = 1 + random.below(seed % 2 == 0 ? 8 : 200);
    const std::size_t batch = 1 + random.below(9);
    std::vector<Itinerary> itineraries;
    for (std::size_t w = 0; w < workers; ++w) {
      const std::size_t mine = Share{w, workers}.rows_of(rows);
      const std::size_t pace =
          sync == Sync::async ? std::max<std::size_t>(mine, 1) : ceil_div(rows, workers);
      itineraries.push_back({mine, batch, static_cast<std::int64_t>(ceil_div(pace, batch))});
    }
    Milestone end;
    const bool by_steps = random.below(2) == 0;
    (by_steps ? end.steps : end.samples) = static_cast<std::int64_t>((1 + random.below(5)) * rows);

    std::vector<std::int64_t> granted(workers);
    Ledger ledger(sync, itineraries, granted, {}, end, [&](int worker, wire::Grant grant) {
      REQUIRE(grant.pushes > std::exchange(granted[worker], grant.pushes));
    });
    const auto lead = [&] { return static_cast<std::int64_t>(2 + random.below(20)); };
    while (!end.reached_by(ledger.progress())) {
      for (std::size_t w = 0; w < workers; ++w) ledger.grant(static_cast<int>(w), lead(), end);
      REQUIRE(!ledger.settled());
      while (!ledger.settled()) {
        // In lock step, a worker that was granted more than the others would wait for ever.
        const std::int64_t spread = std::ranges::max(granted) - std::ranges::min(granted);
        if (sync != Sync::async) REQUIRE(spread <= (sync == Sync::ssp ? 1 : 0));
        const auto w = static_cast<int>(random.below(workers));
        const std::int64_t made = ledger.clocks()[w];
        ledger.record(w, made + static_cast<std::int64_t>(random.below(granted[w] - made + 1)));
        if (random.below(4) > 0) ledger.grant(w, lead(), end);
      }
    }
    CHECK((by_steps ? ledger.progress().steps : ledger.progress().samples) ==
          (by_steps ? end.steps : end.samples));
  }
}

}  // namespace drover::test
