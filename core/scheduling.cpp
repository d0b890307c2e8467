#include "drover/core/scheduling.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace drover {
namespace {

/// Room for 8,192 CPUs; one cpu_set_t is too small for the largest nodes.
using CpuMask = std::array<cpu_set_t, 8>;

void set_affinity(const std::vector<int>& cores) {
  if (cores.empty()) return;
  CpuMask mask{};
  for (const int core : cores) CPU_SET_S(core, sizeof mask, mask.data());
  sched_setaffinity(0, sizeof mask, mask.data());
}

/// The scheduler favours the thread with the shorter slice. 0 is its default.
void set_time_slice(std::uint64_t nanoseconds) {
  struct {  // The kernel's sched_attr, which older C libraries lack.
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attributes{};
  constexpr std::uint64_t kNotInherited = 1;  // SCHED_FLAG_RESET_ON_FORK
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  if (attributes.policy != SCHED_OTHER) return;
  attributes.flags |= kNotInherited;
  attributes.runtime = nanoseconds;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

std::vector<int> affinity_of(int thread) {
  CpuMask mask{};
  std::vector<int> cores;
  if (sched_getaffinity(thread, sizeof mask, mask.data()) != 0) return cores;
  for (int core = 0; core < static_cast<int>(8 * sizeof mask); ++core) {
    if (CPU_ISSET_S(core, sizeof mask, mask.data())) cores.push_back(core);
  }
  return cores;
}

ScopedAffinity::ScopedAffinity(const std::vector<int>& cores)
    : before_(cores.empty() ? cores : affinity_of(0)) {
  set_affinity(cores);
}

ScopedAffinity::~ScopedAffinity() {
  set_affinity(before_);
}

ScopedPromptWakeUps::ScopedPromptWakeUps() {
  set_time_slice(100'000);  // The shortest there is.
}

ScopedPromptWakeUps::~ScopedPromptWakeUps() {
  set_time_slice(0);
}

}  // namespace drover
