#pragma once

#include <cstddef>

namespace drover {

/// Asks for enough clients that their mean sample count is near that of all clients.
struct DeviationRequest {
  double tolerance = 0;  ///< In samples.
  double range = 0;      ///< The most samples that a client holds, less the fewest.
  double confidence = 0.8;
  double overcommit = 1.1;  ///< Invitations for each result needed.
};

struct SampleSize {
  double bound = 0;  ///< The one-sided Hoeffding-Serfling bound, which can exceed the pool.
  std::size_t needed = 0;
  std::size_t invited = 0;
};

/// Needs no profiles, only their number. Throws an InputError for a setting out of its range.
SampleSize sample_size(const DeviationRequest& request, std::size_t clients);

}  // namespace drover
