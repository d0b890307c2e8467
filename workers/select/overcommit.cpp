#include "drover/workers/select/overcommit.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "drover/workers/select/bounds.h"

namespace drover {

std::size_t overcommitted(std::size_t participants, double factor, std::size_t pool) {
  constexpr double kSlack = 1e-9;  // In binary, 1.1 * 50 is just over 55.
  require_at_least("overcommit", factor, 1);
  const double exact = static_cast<double>(participants) * factor;
  const double count = pool <= kSmallPool ? std::ceil(exact - kSlack) : std::floor(exact + kSlack);
  return static_cast<std::size_t>(std::min(count, static_cast<double>(pool)));
}

void observe_round(Selector& selector, std::span<const Feedback> finished,
                   std::span<const LateClient> late) {
  double mean = 0;
  for (const Feedback& feedback : finished) {
    mean += feedback.utility / static_cast<double>(finished.size());
  }
  std::vector<Feedback> batch(finished.begin(), finished.end());
  for (const LateClient& straggler : late) {
    const double utility = finished.empty() ? selector.record(straggler.client).utility : mean;
    batch.push_back({straggler.client, utility, straggler.duration});
  }
  selector.observe(batch);
}

}  // namespace drover
