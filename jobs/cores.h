#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/core/machine.h"
#include "drover/jobs/placement.h"

namespace drover {

struct CoreShares {
  std::vector<int> threads;  ///< By worker.
  /// By worker. Workers whose threads exactly fill the mask that they share each keep to a part of
  /// it; left to itself, the scheduler often queues two on one core. Empty for the others.
  std::vector<std::vector<int>> own_cores;
  std::optional<std::string> warning;  ///< If some threads will be short of cores.
};

/// Divides each affinity mask and cgroup quota among the workers that share it. Servers get none:
/// they run while a worker waits for them. `machines` and `ranks` are by rank, and
/// `unbinding_advice` is empty if no launcher bound them.
CoreShares share_cores(const Placement& placement, const std::vector<Location>& ranks,
                       const std::vector<Machine>& machines, std::optional<int> threads_flag,
                       const std::string& unbinding_advice);

/// "0-3,8"
std::string format_cores(const std::vector<int>& cores);

}  // namespace drover
