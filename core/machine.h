#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "drover/core/topology.h"

namespace drover {

/// The tightest limits on a process's control group and its ancestors, under cgroup v1 or v2.
struct CgroupLimits {
  double cores = 0;       ///< The CPU quota; 0 if there is none.
  std::string cpu_group;  ///< Where that quota is set. Processes that agree on it share the quota.
  double memory = 0;      ///< Bytes; 0 if there is no limit.
  std::string memory_group;
};

/// `root` stands for "/".
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

/// What a process may use of the machine it runs on. Its lists of cores are of CPUs, as in
/// topology.h.
struct Machine {
  std::vector<int> cores;          ///< Its affinity mask.
  std::vector<int> unbound_cores;  ///< The mask it would have if its launcher had not bound it.
  CgroupLimits cgroup;
  int requested_threads = 0;       ///< OMP_NUM_THREADS; 0 if that is not set.
  bool threads_are_bound = false;  ///< By OMP_PROC_BIND or OMP_PLACES.
  double free_memory = 0;          ///< Bytes that the host can still give.
  double address_space = 0;        ///< `ulimit -v` in bytes; 0 if there is no limit.
  double address_space_used = 0;
  std::vector<CpuPlace> places;  ///< By CPU. Without them, each is a core of one socket.
  bool has_bf16 = false;

  CpuPlace place_of(int cpu) const { return places.empty() ? CpuPlace{cpu, 0} : places.at(cpu); }
};

Machine probe_machine();

std::optional<std::string> environment(const char* name);

}  // namespace drover
