#include "drover/jobs/cores.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "drover/core/text.h"

namespace drover {
namespace {

/// Each worker's cores, if every one of them ran on its `mask` and sharers took equal parts.
std::vector<double> fair_shares(const Placement& placement, const std::vector<Location>& ranks,
                                const std::vector<Machine>& machines,
                                std::vector<int> Machine::*mask) {
  std::map<std::pair<int, int>, int> on_core;           // By host and core.
  std::map<std::pair<int, std::string>, int> in_group;  // By host and control group.
  for (const int rank : placement.workers) {
    for (const int core : machines[rank].*mask) ++on_core[{ranks[rank].host, core}];
    ++in_group[{ranks[rank].host, machines[rank].cgroup.cpu_group}];
  }
  std::vector<double> shares;
  for (const int rank : placement.workers) {
    const CgroupLimits& cgroup = machines[rank].cgroup;
    double share = 0;
    for (const int core : machines[rank].*mask) share += 1.0 / on_core[{ranks[rank].host, core}];
    if (cgroup.cores > 0) {
      share = std::min(share, cgroup.cores / in_group[{ranks[rank].host, cgroup.cpu_group}]);
    }
    shares.push_back(share);
  }
  return shares;
}

/// Sums of thirds fall just short of whole numbers.
constexpr double kSlack = 1e-6;

int whole_threads(double share) {
  return std::max(1, static_cast<int>(share + kSlack));
}

std::vector<std::vector<int>> divide_masks(const Placement& placement,
                                           const std::vector<Location>& ranks,
                                           const std::vector<Machine>& machines,
                                           const std::vector<int>& threads) {
  std::map<std::pair<int, std::vector<int>>, std::vector<std::size_t>>
      sharers;  // By host and mask.
  for (std::size_t worker = 0; worker < threads.size(); ++worker) {
    const int rank = placement.workers[worker];
    if (!machines[rank].threads_are_bound)
      sharers[{ranks[rank].host, machines[rank].cores}].push_back(worker);
  }
  std::vector<std::vector<int>> own(threads.size());
  for (const auto& [where, workers] : sharers) {
    std::size_t wanted = 0;
    for (const std::size_t worker : workers) wanted += threads[worker];
    if (workers.size() == 1 || wanted != where.second.size()) continue;
    auto next = where.second.begin();
    for (const std::size_t worker : workers) {
      own[worker].assign(next, next + threads[worker]);
      next += threads[worker];
    }
  }
  return own;
}

}  // namespace

CoreShares share_cores(const Placement& placement, const std::vector<Location>& ranks,
                       const std::vector<Machine>& machines, std::optional<int> threads_flag,
                       const std::string& unbinding_advice) {
  const std::vector<double> bound = fair_shares(placement, ranks, machines, &Machine::cores);
  const std::vector<double> unbound =
      fair_shares(placement, ranks, machines, &Machine::unbound_cores);
  CoreShares shares;
  for (std::size_t worker = 0; worker < bound.size(); ++worker) {
    const int rank = placement.workers[worker];
    const int asked = threads_flag.value_or(machines[rank].requested_threads);
    const int threads =
        shares.threads.emplace_back(asked > 0 ? asked : whole_threads(bound[worker]));
    if (shares.warning) continue;

    const std::string cores = format_cores(machines[rank].cores);
    const double usable =
        std::min<double>(unbound[worker], asked > 0 ? asked : whole_threads(unbound[worker]));
    if (!unbinding_advice.empty() && usable > std::min<double>(bound[worker], threads) + kSlack) {
      shares.warning = fmt::format(
          "the launcher bound worker {} (rank {}) to cores {}, which gives its threads {:.3g} of "
          "the "
          "{:.3g} cores that they could use; {}",
          worker, rank, cores, bound[worker], usable, unbinding_advice);
    } else if (threads > whole_threads(bound[worker])) {
      shares.warning = fmt::format(
          "worker {} (rank {}) runs {} on {:.3g} of cores {}, so they will starve; lower {}{}",
          worker, rank, counted(threads, "thread"), bound[worker], cores,
          threads_flag ? "--threads" : "OMP_NUM_THREADS",
          unbinding_advice.empty() ? "" : ", or find it more cores and " + unbinding_advice);
    }
  }
  shares.own_cores = divide_masks(placement, ranks, machines, shares.threads);
  return shares;
}

std::string format_cores(const std::vector<int>& cores) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < cores.size(); first = ++last) {
    while (last + 1 < cores.size() && cores[last + 1] == cores[last] + 1) ++last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", cores[first]);
    if (last > first) text += fmt::format("-{}", cores[last]);
  }
  return text;
}

}  // namespace drover
