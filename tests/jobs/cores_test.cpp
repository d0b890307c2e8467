#include "drover/jobs/resources/cores.h"

#include <doctest/doctest.h>

#include "support/locations.h"
#include "support/scratch.h"

namespace drover::test {
namespace {

using Ints = std::vector<int>;
const Ints kEight{0, 1, 2, 3, 4, 5, 6, 7};

/// The first rank of each host serves.
CoreShares share(std::string_view letters, const std::function<void(int, Machine&)>& adjust,
                 std::optional<int> threads = {}, const GpuInfo& gpu = {}) {
  std::vector<Machine> machines(letters.size(), {kEight, kEight});
  for (int rank = 0; rank < std::ssize(letters); ++rank) adjust(rank, machines[rank]);
  const Placement placement = place_ranks({}, hosts(letters));
  return share_cores(placement, hosts(letters), machines,
                     std::vector(placement.workers.size(), gpu), threads, "UNBIND");
}

void unchanged(int, Machine&) {}

/// Two sockets of four cores. As Linux numbers them, CPUs n and n + 8 share a core.
void two_sockets(int, Machine& machine) {
  machine = {};
  for (int core = 0; core < 8; ++core) machine.cores.insert(machine.cores.end(), {core, core + 8});
  for (int cpu = 0; cpu < 16; ++cpu) machine.places.push_back({cpu % 8, cpu % 8 / 4});
  machine.unbound_cores = machine.cores;
}

std::vector<std::string> listed(const CoreShares& shares) {
  std::vector<std::string> lists;
  for (const Ints& cores : shares.own_cores) lists.push_back(format_cores(cores));
  return lists;
}

}  // namespace

TEST_SUITE_BEGIN("jobs");

TEST_CASE("workers divide the mask that they share") {
  const CoreShares shares = share("aaabbbb", unchanged);
  CHECK(shares.threads == Ints{4, 4, 2, 2, 2});
  CHECK(shares.own_cores == std::vector<Ints>{{0, 1, 2, 3}, {4, 5, 6, 7}, {}, {}, {}});
  CHECK(!shares.warning);
  const CoreShares crowded = share("aaaaaaaaaaaa", unchanged);
  CHECK(crowded.threads == Ints(11, 1));
  CHECK(!crowded.warning);
}

TEST_CASE("a worker gets a thread for each whole core, and keeps to a socket") {
  using Lists = std::vector<std::string>;
  CHECK(share("aaa", two_sockets).threads == Ints{4, 4});
  CHECK(listed(share("aaa", two_sockets)) == Lists{"0-3,8-11", "4-7,12-15"});
  CHECK(share("aaaa", two_sockets).threads == Ints{2, 2, 2});
  CHECK(listed(share("aaaa", two_sockets)) == Lists{"0-3,8-11", "0-3,8-11", "4-7,12-15"});
  CHECK(listed(share("aaaa", two_sockets, 3)) == Lists(3));  // Six threads do not fit a socket.
  CHECK(listed(share("aaaaa", two_sockets, 4)) ==
        Lists{"0-1,8-9", "2-3,10-11", "4-5,12-13", "6-7,14-15"});
  CHECK(!share("aaaaa", two_sockets, 4).warning);
}

TEST_CASE("a GPU's worker keeps near it, and wants two CPUs") {
  const GpuInfo gpu{.uuid = "a", .near_cores = {4, 12, 5, 13, 6, 14, 7, 15}};
  CHECK(share("aa", two_sockets, {}, gpu).threads == Ints{1});
  CHECK(listed(share("aa", two_sockets, {}, gpu)).front() == "4-7,12-15");
  const auto a_core_each = [](int rank, Machine& m) { m.cores = {rank}; };
  CHECK_CONTAINS(share("aa", a_core_each, {}, gpu).warning.value_or(""), "1 of the 2 cores");
  CHECK(!share("aa", unchanged, {}, gpu).warning);
}

TEST_CASE("servers take the cores that workers leave, and keep to a socket") {
  const auto spare = [](int servers, std::string_view letters, const GpuInfo& gpu,
                        double quota = 0) {
    std::vector<Machine> machines(letters.size());
    for (Machine& machine : machines) two_sockets(0, machine), machine.cgroup.cores = quota;
    const Placement placement = place_ranks({.count = servers}, hosts(letters));
    std::vector<std::string> shares;
    for (const ServerCores& each : share_spare_cores(
             placement, hosts(letters), machines, std::vector(placement.workers.size(), gpu), {})) {
      shares.push_back(std::to_string(each.threads) + " on " + format_cores(each.own_cores));
    }
    return shares;
  };
  using Lists = std::vector<std::string>;
  CHECK(spare(1, "aa", {}) == Lists{"1 on "});
  CHECK(spare(1, "ab", {}) == Lists{"4 on 0-3,8-11"});
  CHECK(spare(1, "ab", {}, 4) == Lists{"2 on 0-3,8-11"});
  CHECK(spare(2, "aaa", {.uuid = "a"}) == Lists{"3 on 0-3,8-11", "3 on 4-7,12-15"});
}

TEST_CASE("workers divide the quota that they share") {
  const auto job_quota = [](int, Machine& m) { m.cgroup = {5, "job"}; };
  const auto task_quota = [](int rank, Machine& m) { m.cgroup = {3, std::to_string(rank)}; };
  CHECK(share("aaa", job_quota).threads == Ints{2, 2});
  CHECK(share("aaa", job_quota).own_cores == std::vector<Ints>(2));
  CHECK(share("aaa", task_quota).threads == Ints{3, 3});
}

TEST_CASE("--threads wins over OMP_NUM_THREADS, which wins over the share") {
  const auto three = [](int, Machine& m) { m.requested_threads = 3; };
  CHECK(share("aaa", three).threads == Ints{3, 3});
  CHECK(share("aaa", three, 1).threads == Ints{1, 1});
  CHECK_CONTAINS(share("aaaaa", three).warning.value_or(""), "will starve; lower OMP_NUM_THREADS");
}

TEST_CASE("a binding is warned of only if it costs cores") {
  const auto a_core_each = [](int rank, Machine& m) { m.cores = {rank}; };
  const auto all_on_one = [](int, Machine& m) { m.cores = {0}; };
  CHECK_CONTAINS(share("aa", a_core_each).warning.value_or(""),
                 "1 of the 8 cores that they could use; UNBIND");
  CHECK_CONTAINS(share("aa", a_core_each, 4).warning.value_or(""), "1 of the 4 cores");
  CHECK_CONTAINS(share("aaa", all_on_one, 1).warning.value_or(""), "0.5 of the 1 cores");
  CHECK(!share("aa", a_core_each, 1).warning);
  CHECK(!share("aaaaaaaa", a_core_each).warning);
}

TEST_CASE("cores are listed as ranges") {
  CHECK(format_cores({0, 1, 2, 5, 7, 8}) == "0-2,5,7-8");
}

TEST_SUITE_END();
}  // namespace drover::test
