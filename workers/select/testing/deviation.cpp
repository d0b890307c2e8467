#include "drover/workers/select/testing/deviation.h"

#include <algorithm>
#include <cmath>

#include "drover/workers/select/bounds.h"

namespace drover {

SampleSize sample_size(const DeviationRequest& request, std::size_t clients) {
  if (clients == 0) throw InputError("there are no clients to choose from");
  require_positive("the tolerance", request.tolerance);
  require_positive("the range of sample counts", request.range);
  require_at_least("overcommit", request.overcommit, 1);
  if (!(request.confidence > 0 && request.confidence < 1)) {
    throw InputError(
        fmt::format("the confidence is {}; it must be above 0 and below 1", request.confidence));
  }
  const auto n = static_cast<double>(clients);
  const double ratio = request.tolerance / request.range;
  const double bound = (n + 1) / (1 - 2 * n * ratio * ratio / std::log1p(-request.confidence));
  const auto whole = [&](double count) {
    return static_cast<std::size_t>(std::clamp(std::ceil(count), 1.0, n));
  };
  return {.bound = bound, .needed = whole(bound), .invited = whole(request.overcommit * bound)};
}

}  // namespace drover
