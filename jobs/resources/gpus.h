#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drover/core/gpu.h"
#include "drover/ps/net/groups.h"
#include "drover/ps/net/transport.h"

// Who computes on which GPU, and who reduces with whom.
namespace drover {

enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };

struct GpuRequest {
  DeviceChoice device = DeviceChoice::automatic;
  Math math = Math::fp32;
  std::optional<std::int64_t> workers_per_gpu;  ///< Unset for no limit.

  /// For a table, whose step is mostly looking keys up on the host.
  void prefer_cpu() {
    if (device == DeviceChoice::automatic) device = DeviceChoice::cpu;
  }
};

struct GroupRequest {
  bool by_host = false;
  std::optional<std::int64_t> size;  ///< With neither, each host's GPU workers are a group.
};

/// What one process can see.
struct VisibleGpus {
  std::vector<GpuInfo> visible;
  std::string why_none;
  bool has_nccl = false;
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
