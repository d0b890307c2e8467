#include "drover/jobs/tasks/hosts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "drover/core/text.h"

namespace drover::tasks {
namespace {

HostInfo describe_host(const TasksConfig& config, const std::string& name,
                       const std::vector<int>& ranks, const std::vector<RankInfo>& rank_infos) {
  constexpr double kShareForValues = 0.3;
  const RankInfo& agent = rank_infos[ranks.front()];
  std::set<int> cores;
  for (const int rank : ranks)
    cores.insert(rank_infos[rank].machine.cores.begin(), rank_infos[rank].machine.cores.end());
  const CgroupLimits& limits = agent.machine.cgroup;
  const auto within = [](double amount, double limit) {
    return limit > 0 ? std::min(amount, limit) : amount;
  };
  const int usable =
      static_cast<int>(std::ceil(within(static_cast<double>(cores.size()), limits.cores)));
  const int serving = static_cast<int>(ranks.size()) - (ranks.front() == 0 ? 1 : 0);

  HostInfo host{name,
                ranks.front(),
                {cores.begin(), cores.end()},
                config.cpus.value_or(std::max({1, usable, serving}))};
  for (const GpuInfo& gpu : agent.gpus.visible) host.gpus.push_back(gpu.uuid);
  host.store_bytes = std::llround(config.store_memory.value_or(
      kShareForValues * within(agent.machine.free_memory, limits.memory)));
  return host;
}

}  // namespace

std::vector<HostInfo> describe_hosts(const TasksConfig& config, const std::vector<Location>& ranks,
                                     const std::vector<RankInfo>& rank_infos) {
  std::map<int, std::vector<int>> ranks_by_host;
  for (int rank = 0; rank < std::ssize(ranks); ++rank)
    ranks_by_host[ranks[rank].host].push_back(rank);
  std::vector<HostInfo> hosts;
  hosts.reserve(ranks_by_host.size());
  for (const auto& [first, all] : ranks_by_host)
    hosts.push_back(describe_host(config, ranks[first].host_name, all, rank_infos));
  if (config.gpu.device == DeviceChoice::cuda &&
      std::ranges::all_of(hosts, [](const HostInfo& host) { return host.gpus.empty(); }))
    throw InputError(
        fmt::format("--device cuda found no GPU: {}", rank_infos.front().gpus.why_none));
  return hosts;
}

std::optional<std::vector<int>> FreeResources::fit(Need need) const {
  if (need.cpus > 0 && need.cpus > cpus_) return std::nullopt;
  std::vector<int> places;
  for (int place = 0; need.gpus > 0 && place < std::ssize(gpus_); ++place) {
    if (gpus_[place] >= std::min(need.gpus, Need::kWhole)) places.push_back(place);
  }
  const std::size_t count = ceil_div(need.gpus, Need::kWhole);
  if (places.size() < count) return std::nullopt;
  std::ranges::stable_sort(places, {},
                           [&](int place) { return gpus_[place]; });  // Shares keep together.
  places.resize(count);
  return places;
}

void FreeResources::add_gpus(Need need, const std::vector<int>& places, int sign) {
  for (const int place : places) gpus_[place] += sign * std::min(need.gpus, Need::kWhole);
}

}  // namespace drover::tasks
