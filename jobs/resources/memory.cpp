#include "drover/jobs/resources/memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "drover/core/text.h"

namespace drover {

std::vector<double> divide_memory(const std::vector<int>& loaders,
                                  const std::vector<Location>& ranks,
                                  const std::vector<Machine>& machines) {
  const auto group_of = [&](std::size_t rank) {
    return std::pair(ranks[rank].host, machines[rank].cgroup.memory_group);
  };
  std::map<std::pair<int, std::string>, double> ranks_in;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) ++ranks_in[group_of(rank)];
  std::map<std::pair<int, std::string>, double> loaders_in;
  std::map<int, double> loaders_on;  // By host.
  for (const int rank : loaders) ++loaders_in[group_of(rank)], ++loaders_on[ranks[rank].host];

  std::vector<double> shares(ranks.size());
  for (const int rank : loaders) {
    const Machine& machine = machines[rank];
    double bytes = machine.free_memory / loaders_on[ranks[rank].host];
    if (machine.cgroup.memory > 0) {
      const double spare = machine.cgroup.memory - kProgramBytes * ranks_in[group_of(rank)];
      bytes = std::min(bytes, spare / loaders_in[group_of(rank)]);
    }
    if (machine.address_space > 0)
      bytes = std::min(bytes, machine.address_space - machine.address_space_used);
    // With less, the job is refused later, when all that it needs is known.
    shares[rank] = std::max<double>(bytes, 1 << 20);
  }
  return shares;
}

double share_memory(Node& node, Rendezvous& rendezvous, const std::vector<int>& loaders,
                    const Machine& mine) {
  std::vector<Machine> machines;
  for (RankInfo& info : gather_rank_info(rendezvous, {mine}, "starting"))
    machines.push_back(std::move(info.machine));
  std::vector<double> shares;
  if (node.rank() == 0) shares = divide_memory(loaders, node.transport().locations(), machines);
  return share_numbers(rendezvous, shares).at(node.rank());
}

void require_room(const std::vector<double>& memory, const std::vector<Location>& ranks,
                  const std::vector<RankInfo>& rank_infos, std::string_view cause,
                  std::string_view size_flags) {
  std::map<int, double> on_host;
  std::map<std::pair<int, std::string>, double> in_group;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    on_host[ranks[rank].host] += memory[rank];
    in_group[{ranks[rank].host, rank_infos[rank].machine.cgroup.memory_group}] += memory[rank];
  }
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const auto require = [&](double needed, double limit, std::string_view what,
                             std::string_view cure) {
      if (limit == 0 || needed <= limit) return;
      // The needs are estimates, so the line asks for a good deal more.
      const double mebibytes = 64 * std::ceil(2 * needed / (64 << 20));
      throw InputError(fmt::format(
          "the model is too large for memory: with {}, the job needs {} on {}, and {} {}; use a "
          "smaller {}, {}",
          cause, format_bytes(needed), printable(ranks[rank].host_name), what, format_bytes(limit),
          size_flags, fmt::format(fmt::runtime(cure), mebibytes)));
    };
    const Machine& machine = rank_infos[rank].machine;
    require(on_host[ranks[rank].host], machine.free_memory, "its free memory is",
            "or put fewer ranks on each host");
    require(in_group[{ranks[rank].host, machine.cgroup.memory_group}], machine.cgroup.memory,
            "its allocation is",
            "put fewer ranks on each host, or ask for more: sbatch --mem={:.0f}M");
    require(memory[rank], machine.address_space, "ulimit -v allows a rank", "or raise ulimit -v");
  }
}

}  // namespace drover
