#include "drover/jobs/metrics/stragglers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "drover/core/text.h"

namespace drover {

std::string Straggler::describe() const {
  return fmt::format(
      "straggler: worker {} (rank {} on {}) was {:.1f} times slower than the median, which cost "
      "{:.2f} s",
      worker, rank, printable(host), slowdown, seconds);
}

std::vector<Straggler> find_stragglers(std::span<const Effort> efforts, Seconds train_seconds) {
  std::vector<double> paces;
  for (const Effort& effort : efforts) {
    if (effort.pace() > 0 && std::isfinite(effort.pace())) paces.push_back(effort.pace());
  }
  if (paces.empty()) return {};
  std::ranges::sort(paces);
  const double median = paces[(paces.size() - 1) / 2];

  std::vector<Straggler> found;
  for (std::size_t worker = 0; worker < efforts.size(); ++worker) {
    const Effort& effort = efforts[worker];
    const Seconds lag = (effort.pace() - median) * (effort.batches + effort.cancelled_batches);
    if (!(effort.pace() >= 2 * median && lag >= std::max(0.01 * train_seconds, 0.02))) continue;
    found.push_back({.worker = static_cast<int>(worker),
                     .slowdown = effort.pace() / median,
                     .seconds = std::max(0.0, effort.seconds - median * effort.batches)});
  }
  std::ranges::stable_sort(found, std::greater(), &Straggler::seconds);
  return found;
}

}  // namespace drover
