#include "drover/core/clock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <ctime>
#include <thread>
#include <utility>

namespace drover {
namespace {

Seconds monotonic_time() {
  return std::chrono::duration<Seconds>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

// std::atomic::wait has no deadline and does not work between processes.
void futex(Bell& bell, int operation, std::uint32_t value, const timespec* timeout) {
  static_assert(sizeof(bell.rings) == sizeof(std::uint32_t));
  syscall(SYS_futex, &bell.rings, operation, value, timeout, nullptr, 0);
}

class Thread final : public Task {
 public:
  explicit Thread(std::function<void()> body) : thread_(std::move(body)) {}

 private:
  std::jthread thread_;
};

}  // namespace

SystemClock::SystemClock() : origin_(monotonic_time()) {}

Seconds SystemClock::now() {
  return monotonic_time() - origin_;
}

void SystemClock::wait(Bell& bell, std::uint32_t seen, Seconds deadline) {
  constexpr Seconds kLongest = 3600;
  const Seconds left = std::min(deadline - now(), kLongest);
  if (left <= 0) return;
  const auto nanoseconds = static_cast<std::int64_t>(left * 1e9);
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  ++bell.sleepers;
  futex(bell, FUTEX_WAIT, seen, &timeout);
  --bell.sleepers;
}

void SystemClock::ring(Bell& bell) {
  ++bell.rings;
  if (bell.sleepers > 0) futex(bell, FUTEX_WAKE, INT_MAX, nullptr);
}

std::unique_ptr<Task> SystemClock::spawn(std::function<void()> body) {
  return std::make_unique<Thread>(std::move(body));
}

}  // namespace drover
