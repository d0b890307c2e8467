#pragma once

#include <cstdint>
#include <vector>

#include "drover/jobs/runtime/control_rpc.h"
#include "drover/optim/schedule.h"
#include "drover/ps/net/protocol.h"

namespace drover {

/// A point that every shard is at.
struct ConsistentCut {
  Progress progress;
  std::vector<std::int64_t> clocks;  ///< By worker, its pushes that have been applied.
};

/// Has the servers hold still at the same point, without any help from the workers. That cannot be
/// if a push has reached only some of them and the rest of it never comes; it then throws.
ConsistentCut hold_servers(ControlRpc& rpc, const std::vector<int>& servers, Seconds patience,
                           const wire::Hold& order = {});

void release_servers(Node& node, const std::vector<int>& servers);

}  // namespace drover
