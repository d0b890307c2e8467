#include "drover/jobs/resources/rank_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "drover/core/text.h"
#include "drover/jobs/resources/cores.h"

namespace drover {
namespace {

/// `groups` may be null.
std::string roles_of(const Placement& placement, const Groups* groups, int rank) {
  std::vector<std::string> roles;
  if (rank == 0) roles.emplace_back("coordinator");
  if (const auto shard = placement.shard_of(rank))
    roles.push_back(fmt::format("server {}", *shard));
  if (const auto worker = placement.worker_of(rank)) {
    const bool grouped = groups != nullptr && groups->around(*worker).size() > 1;
    roles.push_back(
        fmt::format("worker {}{}", *worker,
                    grouped ? fmt::format(" of group {}", groups->group_of(*worker)) : ""));
  }
  return fmt::format("{}", fmt::join(roles, ", "));
}

}  // namespace

std::string describe_ranks(const Placement& placement, const Hardware& hardware,
                           const std::vector<Location>& ranks, const RankTableOptions& options) {
  constexpr int kMostListed = 64;
  const int size = static_cast<int>(ranks.size());
  const int listed = options.lists_all ? size : std::min(size, kMostListed);
  const Groups groups(hardware.groups);
  std::vector<std::vector<std::string>> rows{{"rank", "host", "role", "cores", "threads", "device",
                                              options.memory.empty() ? "" : "memory"}};
  for (int rank = 0; rank < listed; ++rank) {
    const std::optional<int> worker = placement.worker_of(rank);
    const std::optional<int> shard = placement.shard_of(rank);
    const std::vector<int> own_cores = hardware.own_cores_of(placement, rank);
    const bool on_gpu = worker && !hardware.gpus[*worker].uuid.empty();
    rows.push_back(
        {std::to_string(rank), printable(ranks[rank].host_name),
         roles_of(placement, options.names_groups ? &groups : nullptr, rank),
         format_cores(!own_cores.empty() ? own_cores : options.rank_infos[rank].machine.cores),
         std::to_string(worker  ? hardware.threads[*worker]
                        : shard ? hardware.servers[*shard].threads
                                : 1),
         on_gpu ? printable(hardware.gpus[*worker].label()) : "cpu",
         options.memory.empty() ? "" : format_bytes(options.memory[rank])});
  }
  std::set<int> hosts;
  for (const Location& location : ranks) hosts.insert(location.host);
  return fmt::format(
      "drover {}: {} and {} in {} on {}\n{}{}", DROVER_VERSION,
      counted(std::ssize(placement.servers), "server"),
      counted(std::ssize(placement.workers), "worker"), counted(size, "rank"),
      counted(std::ssize(hosts), "host"), format_table(rows),
      listed < size ? fmt::format("  and {} more; --dry-run lists all\n", size - listed) : "");
}

}  // namespace drover
