#include "drover/jobs/tasks/extent_allocator.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "drover/core/random.h"

namespace drover::tasks {
namespace {

TEST_SUITE("jobs") {
  TEST_CASE("extents never overlap, and all their room comes back") {
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      Random random(seed);
      ExtentAllocator allocator;
      std::vector<bool> taken(50'000);
      std::vector<std::pair<std::uint64_t, std::uint64_t>> held;
      for (int turn = 0; turn < 1000 || !held.empty(); ++turn) {
        const bool takes = turn < 1000 && (held.empty() || random.uniform() < 0.55);
        if (takes) {
          const std::uint64_t size = 1 + random.below(40);
          held.emplace_back(allocator.allocate(size), size);
        } else {
          std::swap(held[random.below(held.size())], held.back());
        }
        const auto [offset, size] = held.back();
        const auto first = taken.begin() + static_cast<std::ptrdiff_t>(offset);
        REQUIRE(std::count(first, first + static_cast<std::ptrdiff_t>(size), takes) == 0);
        std::fill_n(first, size, takes);
        if (takes) continue;
        allocator.free(offset, size);
        held.pop_back();
      }
      CHECK(allocator.allocate(taken.size()) == 0);
    }
  }
}

}  // namespace
}  // namespace drover::tasks
