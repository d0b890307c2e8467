#pragma once

#include <omp.h>

#include <algorithm>
#include <cstddef>
#include <exception>

#include "drover/core/immovable.h"
#include "drover/core/range.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace drover::cpu {

/// Treats denormal floats as zero on this thread while it lives. Optimizer state decays into them,
/// and x86 cores take a hundred cycles over each.
class FlushDenormals : Immovable {
#ifdef __SSE__
 public:
  FlushDenormals() {
    _mm_setcsr(saved_ | kFlushResults | kFlushInputs);
  }
  ~FlushDenormals() {
    _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kFlushResults = 0x8000;
  static constexpr unsigned kFlushInputs = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

/// The threads of one device. How work is cut depends only on its size and on their number.
class Team {
 public:
  explicit Team(int threads) : threads_(threads) {}

  std::size_t size() const { return threads_; }

  /// How many parts `count` items deserve, at about `cost` cycles each.
  std::size_t parts(std::size_t count, double cost) const {
    constexpr double kCyclesWorthAThread = 20'000;
    const auto worth =
        static_cast<std::size_t>(static_cast<double>(count) * cost / kCyclesWorthAThread);
    return std::max<std::size_t>(1, std::min({threads_, count, worth}));
  }

  /// Calls body(part) for each part below `count`, which is at most size().
  template <class Body>
  void run(std::size_t count, const Body& body) const {
    if (count == 1) {
      [[maybe_unused]] const FlushDenormals flush;
      body(0);
      return;
    }
    std::exception_ptr failure;  // One that left its thread would end the process.
    // Always the whole team: OpenMP ends and restarts threads when a team's size changes.
#pragma omp parallel for schedule(static, 1) num_threads(static_cast <int>(threads_))
    for (std::size_t part = 0; part < count; ++part) {
      [[maybe_unused]] const FlushDenormals flush;
      try {
        body(part);
      } catch (...) {
#pragma omp critical
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  /// Calls body(range) over [0, count), cut at multiples of `unit`.
  template <class Body>
  void split(std::size_t count, double cost, std::size_t unit, const Body& body) const {
    const std::size_t pieces = parts(ceil_div(count, unit), cost * static_cast<double>(unit));
    run(pieces, [&](std::size_t part) { body(even_part(count, pieces, part, unit)); });
  }

 private:
  std::size_t threads_;
};

}  // namespace drover::cpu
