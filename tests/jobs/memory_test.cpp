#include "drover/jobs/resources/memory.h"

#include <doctest/doctest.h>

#include "support/locations.h"

namespace drover::test {

TEST_CASE("each limit on memory is divided among those under it" * doctest::test_suite("jobs")) {
  constexpr double kGiB = 1 << 30;
  using Bytes = std::vector<double>;
  std::vector<Machine> machines(5, {.free_memory = 60 * kGiB});
  const auto divided = [&] { return divide_memory({1, 2, 3, 4}, hosts("aaaab"), machines); };
  CHECK(divided() == Bytes{0, 20 * kGiB, 20 * kGiB, 20 * kGiB, 60 * kGiB});

  for (Machine& machine : machines)
    machine.cgroup = {.memory = 3 * kGiB + 4 * kProgramBytes, .memory_group = "job"};
  CHECK(divided() == Bytes{0, kGiB, kGiB, kGiB, 3 * kGiB + 3 * kProgramBytes});

  machines[1].cgroup = {.memory = 5 * kGiB + kProgramBytes, .memory_group = "task"};
  machines[4].address_space = 2 * kGiB, machines[4].address_space_used = kGiB;
  CHECK(divided()[1] == 5 * kGiB);
  CHECK(divided()[2] == (3 * kGiB + kProgramBytes) / 2);
  CHECK(divided()[4] == kGiB);
}

}  // namespace drover::test
