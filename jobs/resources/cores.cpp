#include "drover/jobs/resources/cores.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "drover/core/range.h"
#include "drover/core/text.h"

namespace drover {
namespace {

using Cpus = std::vector<int>;

/// Sums of thirds fall just short of whole numbers.
constexpr double kSlack = 1e-6;
/// A GPU's worker has one thread that launches kernels, and others that serve MPI and NCCL.
constexpr int kCpusForAGpu = 2;

int whole_threads(double share) {
  return std::max(1, static_cast<int>(share + kSlack));
}

/// Some CPUs, grouped by core or by socket.
std::vector<Cpus> group_by(int CpuPlace::*level, const Cpus& cpus, const Machine& machine) {
  std::map<int, Cpus> groups;
  for (const int cpu : cpus) groups[machine.place_of(cpu).*level].push_back(cpu);
  std::vector<Cpus> listed;
  listed.reserve(groups.size());
  for (auto& [number, group] : groups) listed.push_back(std::move(group));
  return listed;
}

struct FairShare {
  double cpus = 0;
  double cores = 0;
};

/// Each worker's, if every one of them ran on its `mask` and sharers took equal parts.
std::vector<FairShare> fair_shares(const Placement& placement, const std::vector<Location>& ranks,
                                   const std::vector<Machine>& machines, Cpus Machine::*mask) {
  const auto cores_of = [&](int rank) {
    return group_by(&CpuPlace::core, machines[rank].*mask, machines[rank]);
  };
  const auto core_key = [&](int rank, const Cpus& core) {
    return std::pair(ranks[rank].host, machines[rank].place_of(core.front()).core);
  };
  std::map<std::pair<int, int>, int> on_cpu;            // By host and CPU.
  std::map<std::pair<int, int>, int> on_core;           // By host and core.
  std::map<std::pair<int, std::string>, int> in_group;  // By host and control group.
  for (const int rank : placement.workers) {
    for (const int cpu : machines[rank].*mask) ++on_cpu[{ranks[rank].host, cpu}];
    for (const Cpus& core : cores_of(rank)) ++on_core[core_key(rank, core)];
    ++in_group[{ranks[rank].host, machines[rank].cgroup.cpu_group}];
  }
  std::vector<FairShare> shares;
  for (const int rank : placement.workers) {
    FairShare& share = shares.emplace_back();
    for (const int cpu : machines[rank].*mask) share.cpus += 1.0 / on_cpu[{ranks[rank].host, cpu}];
    for (const Cpus& core : cores_of(rank)) share.cores += 1.0 / on_core[core_key(rank, core)];
    if (const CgroupLimits& cgroup = machines[rank].cgroup; cgroup.cores > 0) {
      const double quota = cgroup.cores / in_group[{ranks[rank].host, cgroup.cpu_group}];
      share = {std::min(share.cpus, quota), std::min(share.cores, quota)};
    }
  }
  return shares;
}

/// Divides a mask among workers with these numbers of threads. If they fill it exactly, each gets
/// cores of its own; left to itself, the scheduler often queues two on one core. Otherwise each
/// keeps to a socket, where its memory is, if they all fit so.
std::vector<Cpus> divide_mask(const Machine& machine, std::span<const int> threads) {
  const std::size_t wanted = std::reduce(threads.begin(), threads.end());
  std::vector<Cpus> units = group_by(&CpuPlace::core, machine.cores, machine);
  if (wanted == machine.cores.size()) {
    Cpus in_order;
    for (const Cpus& core : std::exchange(units, {}))
      in_order.insert(in_order.end(), core.begin(), core.end());
    for (const int cpu : in_order) units.push_back({cpu});
  }
  std::vector<Cpus> parts(threads.size());
  if (wanted == units.size()) {
    auto next = units.begin();
    for (std::size_t worker = 0; worker < threads.size(); ++worker) {
      for (int i = 0; i < threads[worker]; ++i, ++next)
        parts[worker].insert(parts[worker].end(), next->begin(), next->end());
    }
    return parts;
  }

  const std::vector<Cpus> sockets = group_by(&CpuPlace::socket, machine.cores, machine);
  for (std::size_t socket = 0; sockets.size() > 1 && socket < sockets.size(); ++socket) {
    const Range workers = even_part(threads.size(), sockets.size(), socket);
    const std::span theirs = workers.of(threads);
    if (std::reduce(theirs.begin(), theirs.end()) >
        std::ssize(group_by(&CpuPlace::core, sockets[socket], machine)))
      return std::vector<Cpus>(threads.size());
    std::ranges::fill(workers.of(std::span(parts)), sockets[socket]);
  }
  return parts;
}

Cpus near_gpu(const Machine& machine, const GpuInfo& gpu) {
  Cpus near;
  std::ranges::copy_if(machine.cores, std::back_inserter(near),
                       [&](int cpu) { return std::ranges::count(gpu.near_cores, cpu) > 0; });
  return near.size() >= kCpusForAGpu && near.size() < machine.cores.size() ? near : Cpus();
}

std::vector<Cpus> narrow_masks(const Placement& placement, const std::vector<Location>& ranks,
                               const std::vector<Machine>& machines,
                               const std::vector<GpuInfo>& gpus, const std::vector<int>& threads) {
  std::vector<Cpus> own(threads.size());
  std::map<std::pair<int, Cpus>, std::vector<std::size_t>> sharers;  // By host and mask.
  for (std::size_t worker = 0; worker < threads.size(); ++worker) {
    const int rank = placement.workers[worker];
    if (machines[rank].threads_are_bound) continue;
    if (gpus[worker].uuid.empty()) {
      sharers[{ranks[rank].host, machines[rank].cores}].push_back(worker);
    } else {
      own[worker] = near_gpu(machines[rank], gpus[worker]);
    }
  }
  for (const auto& [where, workers] : sharers) {
    if (workers.size() == 1) continue;
    std::vector<int> theirs;
    for (const std::size_t worker : workers) theirs.push_back(threads[worker]);
    const std::vector<Cpus> parts =
        divide_mask(machines[placement.workers[workers.front()]], theirs);
    for (std::size_t i = 0; i < workers.size(); ++i) own[workers[i]] = parts[i];
  }
  return own;
}

/// What the workers of a server's host leave of its cores.
struct Spare {
  Cpus cpus;         // Those that no CPU worker may use,
  double share = 1;  // of which GPU workers and the cgroup's quota leave this much.
};

Spare spare_of(int rank, const Placement& placement, const std::vector<Location>& ranks,
               const std::vector<Machine>& machines, const std::vector<GpuInfo>& gpus) {
  const Machine& machine = machines[rank];
  Spare spare{machine.cores};
  double taken = 0;
  bool beside_cpu_workers = false;
  for (std::size_t worker = 0; worker < placement.workers.size(); ++worker) {
    const int other = placement.workers[worker];
    if (ranks[other].host != ranks[rank].host) continue;
    const Machine& theirs = machines[other];
    const auto is_theirs = [&](int cpu) { return std::ranges::count(theirs.cores, cpu) > 0; };
    if (gpus[worker].uuid.empty()) {
      std::erase_if(spare.cpus, is_theirs);
      beside_cpu_workers =
          beside_cpu_workers || theirs.cgroup.cpu_group == machine.cgroup.cpu_group;
    } else if (std::ranges::any_of(machine.cores, is_theirs)) {
      taken += kCpusForAGpu;
    }
  }
  const auto cores = static_cast<double>(group_by(&CpuPlace::core, spare.cpus, machine).size());
  const double quota = machine.cgroup.cores == 0 ? cores
                       : beside_cpu_workers      ? 0
                                                 : machine.cgroup.cores;
  spare.share = std::max(0.0, std::min(cores, quota) - taken) / std::max(cores, 1.0);
  return spare;
}

void require_sensible(int threads, const Machine& machine, std::string_view setting) {
  const std::size_t cpus = std::max(machine.places.size(), machine.cores.size());
  if (std::cmp_less_equal(threads, std::max<std::size_t>(256, 4 * cpus))) return;
  throw InputError(fmt::format(
      "{} {} is far more than this host's {}; leave it out, and each worker gets its share of them",
      setting, threads, counted(static_cast<std::int64_t>(cpus), "hardware thread")));
}

}  // namespace

CoreShares share_cores(const Placement& placement, const std::vector<Location>& ranks,
                       const std::vector<Machine>& machines, const std::vector<GpuInfo>& gpus,
                       std::optional<int> threads_flag, const std::string& unbinding_advice) {
  const std::vector<FairShare> bound = fair_shares(placement, ranks, machines, &Machine::cores);
  const std::vector<FairShare> unbound =
      fair_shares(placement, ranks, machines, &Machine::unbound_cores);
  const std::string_view setting = threads_flag ? "--threads" : "OMP_NUM_THREADS";
  CoreShares shares;
  for (std::size_t worker = 0; worker < bound.size(); ++worker) {
    const int rank = placement.workers[worker];
    const bool on_gpu = !gpus[worker].uuid.empty();
    const int asked =
        on_gpu ? kCpusForAGpu : threads_flag.value_or(machines[rank].requested_threads);
    require_sensible(asked, machines[rank], setting);
    const int threads = asked > 0 ? asked : whole_threads(bound[worker].cores);
    shares.threads.push_back(on_gpu ? 1 : threads);
    if (shares.warning) continue;

    const std::string cores = format_cores(machines[rank].cores);
    const double has = std::min<double>(bound[worker].cpus, threads);
    const double could_use = std::min<double>(
        unbound[worker].cpus, asked > 0 ? asked : whole_threads(unbound[worker].cores));
    if (!unbinding_advice.empty() && could_use > has + kSlack) {
      shares.warning = fmt::format(
          "the launcher bound worker {} (rank {}) to cores {}, which gives its threads {:.3g} of "
          "the {:.3g} cores that they could use; {}",
          worker, rank, cores, has, could_use, unbinding_advice);
    } else if (!on_gpu && threads > whole_threads(has)) {
      shares.warning = fmt::format(
          "worker {} (rank {}) runs {} on {:.3g} of cores {}, so they will starve; lower {}{}",
          worker, rank, counted(threads, "thread"), has, cores, setting,
          unbinding_advice.empty() ? "" : ", or find it more cores and " + unbinding_advice);
    }
  }
  shares.own_cores = narrow_masks(placement, ranks, machines, gpus, shares.threads);
  return shares;
}

std::vector<ServerCores> share_spare_cores(const Placement& placement,
                                           const std::vector<Location>& ranks,
                                           const std::vector<Machine>& machines,
                                           const std::vector<GpuInfo>& gpus,
                                           std::optional<int> threads_flag) {
  std::map<std::pair<int, Cpus>, std::vector<std::size_t>> sharers;  // By host and mask.
  for (std::size_t shard = 0; shard < placement.servers.size(); ++shard) {
    const int rank = placement.servers[shard];
    sharers[{ranks[rank].host, machines[rank].cores}].push_back(shard);
  }
  std::vector<ServerCores> all(placement.servers.size(), {threads_flag.value_or(1)});
  for (const auto& [where, shards] : sharers) {
    const int first = placement.servers[shards.front()];
    const Machine& machine = machines[first];
    const Spare spare = spare_of(first, placement, ranks, machines, gpus);
    const std::vector<Cpus> sockets = group_by(&CpuPlace::socket, spare.cpus, machine);
    for (std::size_t socket = 0; socket < sockets.size(); ++socket) {
      const std::span there =
          even_part(shards.size(), sockets.size(), socket).of(std::span(shards));
      const auto cores =
          static_cast<double>(group_by(&CpuPlace::core, sockets[socket], machine).size());
      for (const std::size_t shard : there) {
        const int fair = whole_threads(spare.share * cores / static_cast<double>(there.size()));
        const int threads = all[shard].threads = threads_flag.value_or(
            machine.requested_threads > 0 ? std::min(fair, machine.requested_threads) : fair);
        if (threads > 1 && threads <= std::ssize(sockets[socket]) &&
            sockets[socket].size() < machine.cores.size() && !machine.threads_are_bound)
          all[shard].own_cores = sockets[socket];
      }
    }
  }
  return all;
}

std::string format_cores(std::vector<int> cores) {
  std::ranges::sort(cores);
  std::string text;
  for (std::size_t first = 0, last = 0; first < cores.size(); first = ++last) {
    while (last + 1 < cores.size() && cores[last + 1] == cores[last] + 1) ++last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", cores[first]);
    if (last > first) text += fmt::format("-{}", cores[last]);
  }
  return text;
}

}  // namespace drover
