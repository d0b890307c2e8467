#include "drover/jobs/rl/rl_placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "drover/core/text.h"

namespace drover {
namespace {

std::vector<int> ranks_from(int first, int end) {
  std::vector<int> ranks(end - first);
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

std::vector<GpuInfo> bind_actors(const RlPlacement& placement, const std::vector<Location>& ranks,
                                 const std::vector<RankInfo>& rank_infos) {
  std::vector<Candidate> actors;
  for (const int rank : placement.actors) {
    const RankInfo& info = rank_infos[rank];
    if (info.gpus.visible.empty()) {
      throw InputError(
          fmt::format("--actor-device cuda cannot be used by rank {} on {}: {}. Without it, actors "
                      "use their CPUs",
                      rank, printable(ranks[rank].host_name), info.gpus.why_none));
    }
    actors.push_back({rank, ranks[rank], info.gpus, info.machine.cores});
  }
  return bind_gpus(actors, {DeviceChoice::cuda}).gpus;
}

}  // namespace

RlPlacement::RlPlacement(const RlConfig& config, int ranks) {
  const int learners = config.has_learners() ? config.learners : 0;
  const std::int64_t servers = config.servers.count.value_or(learners > 0 ? 0 : 1);
  if (learners + servers > ranks) {
    throw InputError(
        fmt::format("--learners {}{} more than the job's {}; launch at least {} with mpirun -n, or "
                    "ask for fewer",
                    learners, servers > 0 ? fmt::format(" and --servers {} are", servers) : " is",
                    counted(ranks, "rank"), learners + servers + 1));
  }
  const int staff = learners + static_cast<int>(servers);
  learning = {servers > 0 ? ranks_from(learners, staff) : ranks_from(0, learners),
              ranks_from(0, learners)};
  actors = staff < ranks  ? ranks_from(staff, ranks)
           : learners > 0 ? learning.workers
                          : learning.servers;
  if (config.tolerate_failures && learners_act()) {
    throw InputError(
        "--tolerate-failures needs actors on ranks of their own, for no learner can be spared; "
        "launch more ranks");
  }
}

std::optional<int> RlPlacement::actor_of(int rank) const {
  if (rank < actors.front() || rank > actors.back()) return std::nullopt;
  return rank - actors.front();
}

Allotment allot_learners(const RlConfig& config, const RlPlacement& placement,
                         const std::vector<Location>& ranks,
                         const std::vector<RankInfo>& rank_infos) {
  Allotment allotment;
  if (config.has_learners()) {
    allotment = allot_hardware(config, {.size = std::ssize(placement.learners())},
                               placement.learning, ranks, rank_infos, {});
  }
  const bool borrows = rl::algorithms().at(config.algorithm).flow == rl::Flow::on_policy &&
                       rank_infos[placement.actors.front()].spaces.frame.is_image;
  for (const int learner : placement.learners()) {
    if (!allotment.hardware.gpus[learner].uuid.empty()) continue;
    allotment.hardware.own_cores[learner].clear();
    const Machine& machine = rank_infos[learner].machine;
    if (borrows || config.threads || machine.requested_threads > 0) continue;
    const auto shares_cores = [&](int rank) {
      return ranks[rank].host == ranks[learner].host &&
             rank_infos[rank].machine.cores == machine.cores;
    };
    // Actors fill the hardware threads of as few cores as they need.
    const int first_core = machine.place_of(machine.cores.front()).core;
    const auto per_core = std::ranges::count(machine.cores, first_core,
                                             [&](int cpu) { return machine.place_of(cpu).core; });
    const std::size_t taken =
        ceil_div(std::ranges::count_if(placement.actors, shares_cores),
                 per_core * std::ranges::count_if(placement.learners(), shares_cores));
    int& threads = allotment.hardware.threads[learner];
    threads = std::max(1, threads - static_cast<int>(taken));
  }
  if (config.actors_on_gpus)
    allotment.hardware.actor_gpus = bind_actors(placement, ranks, rank_infos);
  allotment.hardware.servers.assign(placement.learning.servers.size(), {});  // One thread each.
  return allotment;
}

}  // namespace drover
