#include "drover/jobs/stragglers.h"

#include <fmt/format.h>

#include <algorithm>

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
    if (effort.rows > 0 && effort.seconds > 0) paces.push_back(effort.seconds / effort.rows);
  }
  if (paces.empty()) return {};
  std::ranges::sort(paces);
  const double median = paces[(paces.size() - 1) / 2];

  std::vector<Straggler> found;
  for (std::size_t worker = 0; worker < efforts.size(); ++worker) {
    const Seconds usual = median * efforts[worker].rows;
    const Seconds extra = efforts[worker].seconds - usual;
    if (usual == 0 || extra < std::max({usual, 0.01 * train_seconds, 0.02})) continue;
    found.push_back(
        {.worker = static_cast<int>(worker), .slowdown = 1 + extra / usual, .seconds = extra});
  }
  std::ranges::stable_sort(found, std::greater(), &Straggler::seconds);
  return found;
}

}  // namespace drover
