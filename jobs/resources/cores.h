#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/core/gpu.h"
#include "drover/core/machine.h"
#include "drover/jobs/runtime/placement.h"

namespace drover {

struct CoreShares {
  std::vector<int> threads;  ///< By worker.
  /// By worker: the part of its mask that it keeps to, or nothing if it is free to use all of it.
  std::vector<std::vector<int>> own_cores;
  std::optional<std::string> warning;  ///< If some threads will be short of cores.
};

/// Divides each affinity mask and cgroup quota among the workers that share it, with a thread for
/// each physical core. Servers beside them get none: they run while a worker waits for them.
/// `machines` and `ranks` are by rank, `gpus` are by worker, and `unbinding_advice` is empty if no
/// launcher bound them.
CoreShares share_cores(const Placement& placement, const std::vector<Location>& ranks,
                       const std::vector<Machine>& machines, const std::vector<GpuInfo>& gpus,
                       std::optional<int> threads_flag, const std::string& unbinding_advice);

struct ServerCores {
  int threads = 1;
  std::vector<int> own_cores;  ///< As a worker's.
};

/// By shard: the cores that the workers of its host leave, if any. Servers are dealt to the
/// sockets, and each keeps to one, so that all its weights lie in that socket's memory.
std::vector<ServerCores> share_spare_cores(const Placement& placement,
                                           const std::vector<Location>& ranks,
                                           const std::vector<Machine>& machines,
                                           const std::vector<GpuInfo>& gpus,
                                           std::optional<int> threads_flag);

/// "0-3,8"
std::string format_cores(std::vector<int> cores);

}  // namespace drover
