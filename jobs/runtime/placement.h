#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "drover/ps/net/transport.h"

namespace drover {

struct ServerRequest {
  bool colocated = false;
  std::optional<std::int64_t> count;  ///< Unset for one a host.
  std::int64_t hosts = 0;             ///< If not 0, every rank of the first so many hosts serves.
};

/// Which ranks serve and which work. A rank may do both, and rank 0 also coordinates.
struct Placement {
  std::vector<int> servers;  ///< By shard; rising. Empty for allreduce.
  std::vector<int> workers;  ///< By worker number; rising.

  std::optional<int> shard_of(int rank) const;
  std::optional<int> worker_of(int rank) const;
};

Placement workers_only(int ranks);
Placement place_ranks(const ServerRequest& request, const std::vector<Location>& ranks);

}  // namespace drover
