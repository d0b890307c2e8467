#pragma once

#include <fmt/format.h>

#include <vector>

#include "drover/core/clock.h"
#include "drover/core/error.h"
#include "drover/core/stopwatch.h"
#include "drover/core/text.h"

namespace drover {

/// For experiments: a worker that takes `factor` times as long, for a spell.
struct Slowdown {
  int worker = 0;
  double factor = 1;
  Seconds from = 0;  ///< Since the launch began to train.
  Seconds until = kNever;
};

inline std::vector<Slowdown> slowdowns_of(std::vector<Slowdown> spells, int worker) {
  std::erase_if(spells, [&](const Slowdown& spell) { return spell.worker != worker; });
  return spells;
}

inline void require_slowed_workers(const std::vector<Slowdown>& spells, int workers) {
  for (const Slowdown& spell : spells) {
    if (spell.worker < workers) continue;
    throw InputError(fmt::format("--slowdown names worker {}, but the job has {}, numbered from 0",
                                 spell.worker, counted(workers, "worker")));
  }
}

/// Sleeps in proportion to the CPU time of each step. Use it from the thread that computes.
class Brake {
 public:
  Brake(Clock& clock, std::vector<Slowdown> spells) : clock_(clock), spells_(std::move(spells)) {}

  void start() { origin_ = clock_.now(); }

  void begin_step() {
    if (!spells_.empty()) began_ = thread_cpu_seconds();
  }

  void end_step() {
    if (spells_.empty()) return;
    end_step(thread_cpu_seconds() - began_);
    begin_step();
  }
  /// For a step that was made elsewhere.
  void end_step(Seconds cpu_seconds) {
    const Seconds elapsed = clock_.now() - origin_;
    double factor = 1;
    for (const Slowdown& spell : spells_) {
      if (spell.from <= elapsed && elapsed < spell.until) factor *= spell.factor;
    }
    clock_.sleep((factor - 1) * cpu_seconds);
  }

 private:
  Clock& clock_;
  std::vector<Slowdown> spells_;
  Seconds origin_ = 0;
  Seconds began_ = 0;
};

}  // namespace drover
