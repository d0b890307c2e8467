#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drover/core/gpu.h"
#include "drover/jobs/runtime/config.h"
#include "drover/ps/net/groups.h"
#include "drover/ps/net/transport.h"

// Who computes on which GPU, and who reduces with whom.
namespace drover {

/// What one process can see.
struct VisibleGpus {
  std::vector<GpuInfo> visible;
  std::string why_none;
  bool has_nccl = false;
  bool has_cudnn = false;
};

VisibleGpus find_gpus(DeviceChoice choice);

/// A worker, as far as these choices go.
struct Candidate {
  int rank;
  Location location;
  VisibleGpus gpus;
  std::vector<int> cores;
};

struct GpuBinding {
  std::vector<GpuInfo> gpus;         ///< By worker. Without a UUID, it computes on the CPU.
  std::vector<std::string> notices;  ///< Why some do, though a GPU was welcome.
};

/// Gives each worker the least used of the GPUs that it sees, and of those one near its cores.
/// Going by UUID makes that right both when all ranks of a host see all its GPUs, and when each
/// sees its own as number 0.
GpuBinding bind_gpus(const std::vector<Candidate>& workers, const GpuRequest& request);

std::vector<Groups::Members> form_groups(const std::vector<Candidate>& workers,
                                         const std::vector<GpuInfo>& gpus,
                                         const GroupRequest& request);

struct Reduction {
  bool nccl = false;
  std::optional<std::string> notice;  ///< Why not, for a group that has GPUs.
};

Reduction choose_reduction(const std::vector<Candidate>& workers, const std::vector<GpuInfo>& gpus,
                           const Groups::Members& group);

}  // namespace drover
