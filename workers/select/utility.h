#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "drover/workers/select/client.h"

namespace drover {

/// The losses of every sample that a client trained on in a round, not just its last batch.
struct SquaredLosses {
  double sum = 0;
  std::int64_t count = 0;

  void add(std::span<const float> losses) {
    for (const double loss : losses) sum += loss * loss;
    count += std::ssize(losses);
  }
};

/// What a round asks of each client.
struct Workload {
  std::int64_t local_steps = 1;
  std::int64_t batch_size = 1;
  double transfer = 0;  ///< Upload and download together, in the unit of the bandwidths.

  /// The distinct samples that a client holding `held` can show in a round.
  double reach(std::int64_t held) const {
    return static_cast<double>(std::min(held, local_steps * batch_size));
  }

  /// Oort's statistical utility: that reach times the root mean square of the losses.
  double utility(std::int64_t held, const SquaredLosses& losses) const {
    if (losses.count == 0) return 0;
    return reach(held) * std::sqrt(losses.sum / static_cast<double>(losses.count));
  }

  /// Assumes a loss of 1, and that training on a sample takes three times as long as inference.
  ClientPrior prior(std::int64_t held, Seconds inference_per_sample, double bandwidth) const {
    const Seconds compute =
        3 * static_cast<double>(local_steps * batch_size) * inference_per_sample;
    return {.utility = reach(held), .duration = compute + transfer / bandwidth};
  }
};

}  // namespace drover
