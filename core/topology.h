#pragma once

#include <string>
#include <vector>

#include "drover/core/immovable.h"

// The host's layout, from hwloc. A CPU is a hardware thread, numbered as the kernel numbers it.
// Lists of CPUs are in hwloc's order, in which those of one core, and of one socket, are
// neighbours.
namespace drover {

/// Where a CPU lies.
struct CpuPlace {
  int core = 0;
  int socket = 0;
};

/// By the CPU's number.
std::vector<CpuPlace> cpu_places();

/// The CPUs that a thread may run on; 0 is the calling thread. Empty if they cannot be read.
std::vector<int> affinity_of(int thread);

/// The CPUs on the same side of the host as a PCI device, such as "0000:3b:00.0". Empty if that is
/// not known.
std::vector<int> cpus_near(const std::string& bus_id);

/// While it lives, keeps the calling thread on `cpus`, along with the threads that it starts.
/// With no CPUs it does nothing. It only affects speed, so a refusal is ignored.
class ScopedAffinity : Immovable {
 public:
  explicit ScopedAffinity(const std::vector<int>& cpus);
  ~ScopedAffinity();

 private:
  std::vector<int> before_;
};

}  // namespace drover
