#include "drover/jobs/runtime/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "drover/core/text.h"

namespace drover {
namespace {

std::optional<int> position(const std::vector<int>& ranks, int rank) {
  const auto found = std::ranges::lower_bound(ranks, rank);
  if (found == ranks.end() || *found != rank) return std::nullopt;
  return static_cast<int>(found - ranks.begin());
}

Placement serve_from_hosts(std::int64_t count, const std::vector<Location>& ranks) {
  std::map<int, std::int64_t> order;  // Of each host, by its first rank.
  Placement placement;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const std::int64_t place = order.try_emplace(ranks[rank].host, std::ssize(order)).first->second;
    (place < count ? placement.servers : placement.workers).push_back(rank);
  }
  if (!placement.workers.empty()) return placement;
  throw InputError(fmt::format("--servers hosts:{} leaves no worker on {}; launch on more hosts",
                               count, counted(std::ssize(order), "host")));
}

}  // namespace

std::optional<int> Placement::shard_of(int rank) const {
  return position(servers, rank);
}

std::optional<int> Placement::worker_of(int rank) const {
  return position(workers, rank);
}

Placement workers_only(int ranks) {
  Placement placement{{}, std::vector<int>(ranks)};
  std::iota(placement.workers.begin(), placement.workers.end(), 0);
  return placement;
}

Placement place_ranks(const ServerRequest& request, const std::vector<Location>& ranks) {
  if (request.hosts > 0) return serve_from_hosts(request.hosts, ranks);
  const std::int64_t size = std::ssize(ranks);
  std::map<int, int> ranks_on;  // By host.
  std::vector<int> local_rank;
  local_rank.reserve(ranks.size());
  for (const Location& location : ranks) local_rank.push_back(ranks_on[location.host]++);
  const auto alone = [&](int rank) { return ranks_on[ranks[rank].host] == 1; };

  std::vector<int> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  const std::int64_t servers = request.count.value_or(std::ranges::count_if(
      order, [&](int rank) { return local_rank[rank] == 0 && !alone(rank); }));
  if (request.colocated || servers == 0 || (size == 1 && servers == 1)) return {order, order};
  if (servers >= size) {
    throw InputError(
        fmt::format("--servers {} leaves no worker among {}; launch at least {} with "
                    "mpirun -n, lower --servers, or use --servers colocated",
                    servers, counted(size, "rank"), servers + 1));
  }

  // Servers take the first rank of each host, then the second. Unless they were counted out, they
  // leave a host's only rank to work.
  std::ranges::stable_sort(order, {}, [&](int rank) {
    return std::pair(local_rank[rank], !request.count && alone(rank));
  });
  Placement placement{{order.begin(), order.begin() + servers},
                      {order.begin() + servers, order.end()}};
  std::ranges::sort(placement.servers);
  std::ranges::sort(placement.workers);
  return placement;
}

}  // namespace drover
