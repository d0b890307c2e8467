#include <doctest/doctest.h>

#include <set>
#include <string>

#include "drover/core/background.h"

#include "simulation/virtual_clock.h"
#include "support/scratch.h"

namespace drover::test {
TEST_SUITE_BEGIN("core");

TEST_CASE("virtual time jumps to the next deadline, and a bell ends a wait early") {
  VirtualClock clock(1);
  Bell bell;
  const auto ringer = clock.spawn([&] {
    clock.sleep(3600);
    clock.ring(bell);
  });
  CHECK(!clock.wait_until(bell, 60, [&] { return bell.rings > 0; }));
  CHECK(clock.now() == 60);
  CHECK(clock.wait_until(bell, kNever, [&] { return bell.rings > 0; }));
  CHECK(clock.now() == 3600);
}

TEST_CASE("a seed fixes the schedule, and other seeds give others") {
  const auto schedule = [](std::uint64_t seed) {
    VirtualClock clock(seed);
    std::string order;
    std::vector<std::unique_ptr<Task>> tasks;
    for (const char name : std::string("abcd")) {
      tasks.push_back(clock.spawn([&, name] {
        for (int i = 0; i < 3; ++i, clock.sleep(1)) order += name;
      }));
    }
    tasks.clear();
    return order;
  };
  std::set<std::string> seen;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    CHECK(schedule(seed) == schedule(seed));
    seen.insert(schedule(seed));
  }
  CHECK(seen.size() == 10);
}

TEST_CASE("a background job's error reaches its owner, once") {
  VirtualClock clock(1);
  Background background(clock);
  background.start([&] {
    clock.sleep(5);
    throw Error("disk full");
  });
  CHECK(background.busy());
  clock.sleep(6);
  CHECK(error_from([&] { background.busy(); }) == "disk full");
  CHECK(!background.busy());
}

TEST_SUITE_END();
}  // namespace drover::test
