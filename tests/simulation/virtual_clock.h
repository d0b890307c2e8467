#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/random.h"

namespace drover {

/// Simulated time. Its tasks, and the thread that made it, run one at a time, each until it waits.
/// The next is drawn from a seeded stream, and time jumps forward when all are waiting. So a seed
/// fixes the whole schedule, and computing takes no time.
///
/// Tasks are real threads that pass a baton, which keeps debuggers, sanitizers and thread-local
/// state working.
class VirtualClock final : public Clock {
 public:
  explicit VirtualClock(std::uint64_t seed);

  Seconds now() override { return now_; }
  void wait(Bell& bell, std::uint32_t seen, Seconds deadline) override;
  void ring(Bell& bell) override;
  std::unique_ptr<Task> spawn(std::function<void()> body) override;

 private:
  class Thread;
  struct Runner;
  using Alarms = std::multimap<Seconds, Runner*>;
  using Listeners = std::multimap<const Bell*, Runner*>;

  struct Runner {
    std::condition_variable turn;
    Alarms::iterator alarm;  // These two are valid while it waits.
    Listeners::iterator listener;
  };

  void wake(Runner& runner);
  void pass_baton();
  void await_baton(std::unique_lock<std::mutex>& lock, Runner& runner);

  std::mutex mutex_;
  Random random_;
  Seconds now_ = 0;
  Runner creator_;
  Runner* running_ = &creator_;
  std::vector<Runner*> ready_;
  Alarms alarms_;
  Listeners listeners_;
};

}  // namespace drover
