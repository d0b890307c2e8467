#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "drover/workers/select/oort_options.h"

namespace drover {

/// Trades speed for utility. When the exploited clients' utility is flat from one window of rounds
/// to the next, it admits slower clients; when utility leaps, it asks for faster ones again.
struct Pacer {
  double threshold = 0;  ///< The percentile of durations that is still preferred.
  double current = 0;    ///< Utility so far in this window.
  double previous = 0;   ///< Utility in the window before.

  void advance(std::int64_t round, double utility, const OortOptions& options) {
    constexpr double kFlat = 0.1;
    constexpr double kLeap = 5;
    current += utility;
    if (round % options.pacer_step != 0) return;
    if (round > options.pacer_step) {
      const double change = std::abs(current - previous);
      if (change <= kFlat * previous) {
        threshold = std::min(100.0, threshold + options.pacer_delta);
      } else if (change >= kLeap * previous) {
        threshold = std::max(options.pacer_delta, threshold - options.pacer_delta);
      }
    }
    previous = current;
    current = 0;
  }
};

}  // namespace drover
