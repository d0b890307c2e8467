#include "drover/core/scheduling.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace drover {
namespace {

/// The scheduler favours the thread with the shorter slice. 0 is its default. It only affects
/// speed, so a refusal is ignored.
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

ScopedPromptWakeUps::ScopedPromptWakeUps() {
  set_time_slice(100'000);  // The shortest there is.
}

ScopedPromptWakeUps::~ScopedPromptWakeUps() {
  set_time_slice(0);
}

}  // namespace drover
