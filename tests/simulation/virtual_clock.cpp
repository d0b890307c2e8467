#include "simulation/virtual_clock.h"

#include <algorithm>
#include <stdexcept>
#include <thread>

namespace drover {

class VirtualClock::Thread final : public Task {
 public:
  Thread(VirtualClock& clock, std::function<void()> body) : clock_(clock) {
    const std::lock_guard lock(clock.mutex_);
    thread_ = std::jthread([this, task = std::move(body)] { run(task); });
    clock.ready_.push_back(&runner_);
  }

  ~Thread() override {
    clock_.wait_until(ended_, kNever, [&] { return ended_.rings > 0; });
  }

 private:
  void run(const std::function<void()>& body) {
    std::unique_lock lock(clock_.mutex_);
    clock_.await_baton(lock, runner_);
    lock.unlock();
    body();
    clock_.ring(ended_);
    lock.lock();
    clock_.pass_baton();
  }

  VirtualClock& clock_;
  Runner runner_;
  Bell ended_;
  std::jthread thread_;
};

VirtualClock::VirtualClock(std::uint64_t seed) : random_(stream_key(seed, Purpose::simulation)) {}

void VirtualClock::wait(Bell& bell, std::uint32_t seen, Seconds deadline) {
  std::unique_lock lock(mutex_);
  if (bell.rings != seen) return;
  Runner& self = *running_;
  self.alarm = alarms_.emplace(deadline, &self);
  self.listener = listeners_.emplace(&bell, &self);
  pass_baton();
  await_baton(lock, self);
}

void VirtualClock::ring(Bell& bell) {
  const std::lock_guard lock(mutex_);
  ++bell.rings;
  auto [listener, end] = listeners_.equal_range(&bell);
  while (listener != end) wake(*(listener++)->second);
}

std::unique_ptr<Task> VirtualClock::spawn(std::function<void()> body) {
  return std::make_unique<Thread>(*this, std::move(body));
}

void VirtualClock::wake(Runner& runner) {
  alarms_.erase(runner.alarm);
  listeners_.erase(runner.listener);
  ready_.push_back(&runner);
}

void VirtualClock::pass_baton() {
  if (ready_.empty()) {
    if (alarms_.empty() || alarms_.begin()->first == kNever) {
      throw std::logic_error("deadlock: every simulated thread waits without a deadline");
    }
    now_ = std::max(now_, alarms_.begin()->first);
    while (!alarms_.empty() && alarms_.begin()->first <= now_) wake(*alarms_.begin()->second);
  }
  std::swap(ready_[random_.below(ready_.size())], ready_.back());
  running_ = ready_.back();
  ready_.pop_back();
  running_->turn.notify_one();
}

void VirtualClock::await_baton(std::unique_lock<std::mutex>& lock, Runner& runner) {
  runner.turn.wait(lock, [&] { return running_ == &runner; });
}

}  // namespace drover
