#include "drover/jobs/run/batch_queue.h"

#include <doctest/doctest.h>

#include <deque>
#include <vector>

#include "drover/core/random.h"

namespace drover::test {

TEST_CASE("every batch is finished once, whatever is given back and wherever a run resumes" *
          doctest::test_suite("jobs")) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const auto below = [&](std::size_t bound) {
      return static_cast<std::int64_t>(random.below(bound));
    };
    const std::int64_t end = 1 + below(60);
    std::vector<int> finished(end);
    BatchQueue::Position position;
    for (std::int64_t count = 0; count < end;) {
      const std::int64_t groups = 1 + below(4);
      BatchQueue queue(static_cast<int>(groups), position);
      std::vector<std::deque<std::int64_t>> held(groups);
      for (int event = 0; event < 30; ++event) {
        const auto group = static_cast<int>(below(groups));
        const bool in_lanes = below(2) == 0;
        const auto suits = [&](std::int64_t batch) { return !in_lanes || batch % groups == group; };
        for (const std::int64_t batch :
             queue.claim(group, below(2) * below(end), end, below(4), suits))
          held[group].push_back(batch);

        const std::int64_t some = below(held[group].size() + 1);
        const bool applied = below(3) > 0;
        applied ? queue.finish(group, some) : queue.give_back(group, some);
        for (std::int64_t i = 0; i < some; ++i, held[group].pop_front())
          finished.at(held[group].front()) += applied ? 1 : 0;
        count += applied ? some : 0;
        REQUIRE(queue.finished() == count);
      }
      position = queue.position();
    }
    REQUIRE(finished == std::vector<int>(end, 1));
  }
}

}  // namespace drover::test
