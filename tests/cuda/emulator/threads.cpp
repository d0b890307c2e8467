// A thread runs on the caller's stack. Only when it needs the other lanes of its warp do those get
// fibers, which it then drives from one reduction to the next.
#include "cuda/emulator/threads.h"

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <optional>

#include "cuda/emulator/driver.h"
#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"

namespace drover::emulator {
namespace {

using boost::context::fiber;

/// How often the running thread has passed each place in its code, since it began or last waited.
struct Meter {
  struct Place {
    std::uint64_t turn, passes;
  };
  bool on;
  std::uint64_t turn, most;
  std::array<Place, 1 << 12> places;
} meter;

void switch_to(unsigned thread) {
  threadIdx.x = thread;
  ++meter.turn;
}

class Block {
 public:
  explicit Block(const std::function<void()>& thread) : thread_(thread) {}

  void run(unsigned thread) {
    if (started_[thread]) return;
    started_[thread] = true;
    switch_to(thread);
    thread_();
    if (!driver_) return;
    if (advance_others() > 0)
      crash("some lanes of a warp wait in a reduction that others never reach");
    lanes_ = {};
    driver_.reset();
  }

  double reduce(double mine, double (*combine)(double, double)) {
    const unsigned me = threadIdx.x;
    values_[me % kWarpSize] = mine;
    if (!driver_) start_others(me);
    if (me != driver_) {
      back_ = std::move(back_).resume();
      return result_;
    }
    if (advance_others() != kWarpSize - 1) crash("only some lanes of a warp reached a reduction");
    for (unsigned half = kWarpSize / 2; half > 0; half /= 2) {
      for (unsigned i = 0; i < half; ++i) values_[i] = combine(values_[i], values_[i + half]);
    }
    switch_to(me);
    return result_ = values_[0];
  }

 private:
  void start_others(unsigned driver) {
    driver_ = driver;
    first_ = driver - driver % kWarpSize;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      if (started_[first_ + lane]) continue;
      started_[first_ + lane] = true;
      lanes_[lane] = {std::allocator_arg, immortal<boost::context::pooled_fixedsize_stack>(),
                      [this](fiber&& driving) {
                        back_ = std::move(driving);
                        thread_();
                        return std::move(back_);
                      }};
    }
  }

  /// Returns how many of them then wait in a reduction.
  unsigned advance_others() {
    unsigned waiting = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      if (!lanes_[lane]) continue;
      switch_to(first_ + lane);
      lanes_[lane] = std::move(lanes_[lane]).resume();
      waiting += lanes_[lane] ? 1 : 0;
    }
    return waiting;
  }

  const std::function<void()>& thread_;
  std::bitset<1024> started_;
  std::optional<unsigned> driver_;
  unsigned first_ = 0;  // Of the driver's warp.
  std::array<fiber, kWarpSize> lanes_;
  fiber back_;
  std::array<double, kWarpSize> values_{};
  double result_ = 0;
};

Block* running = nullptr;

}  // namespace

void run_block(std::span<const unsigned> order, const std::function<void()>& thread) {
  Block block(thread);
  running = &block;
  meter.on = !settings().stats_folder.empty();
  for (const unsigned next : order) block.run(next);
  meter.on = false;
  running = nullptr;
  stats().longest_loop = meter.most;
}

double reduce_warp(double mine, double (*combine)(double, double)) {
  return running->reduce(mine, combine);
}

/// The kernels are compiled with -fsanitize-coverage=trace-pc, which calls this at every branch.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" __attribute__((no_sanitize("address", "thread"))) void __sanitizer_cov_trace_pc() {
  if (!meter.on) return;
  const auto address = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
  Meter::Place& place = meter.places[address / 4 % meter.places.size()];
  if (place.turn != meter.turn) place = {meter.turn, 0};
  meter.most = std::max(meter.most, ++place.passes);
}

}  // namespace drover::emulator
