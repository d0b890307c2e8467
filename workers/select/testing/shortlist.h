#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "drover/workers/select/testing/holder.h"

namespace drover {

/// The clients among whom Oort's heuristic shares a request.
struct Shortlist {
  std::vector<Holder> holders;
  std::size_t picks = 0;  ///< The first so many can meet it; the rest are there to share the load.
};

/// Picks greedily, by sample counts alone, then pads with the largest clients left up to 200 or the
/// budget. Empty if the picks overrun the budget, though some other choice might not.
/// `held` sums each category over the holders, and must cover `wanted`.
std::optional<Shortlist> make_shortlist(std::vector<Holder> holders, const SampleCounts& held,
                                        const SampleCounts& wanted, std::size_t budget);

}  // namespace drover
