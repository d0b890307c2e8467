#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "drover/workers/select/client.h"

namespace drover {

/// Samples, by category.
using SampleCounts = std::vector<std::int64_t>;
using Categories = std::vector<std::size_t>;

inline std::int64_t total_of(std::span<const std::int64_t> counts) {
  return std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
}

inline std::int64_t total_of(std::span<const std::int64_t> counts, const Categories& categories) {
  std::int64_t total = 0;
  for (const std::size_t category : categories) total += counts[category];
  return total;
}

/// Those of which `wanted` asks for any.
inline Categories categories_in(const SampleCounts& wanted) {
  Categories categories;
  for (std::size_t j = 0; j < wanted.size(); ++j) {
    if (wanted[j] > 0) categories.push_back(j);
  }
  return categories;
}

/// The first number in [low, high) for which `holds` is true and stays so, or else `high`.
template <class Predicate>
std::int64_t first_where(std::int64_t low, std::int64_t high, Predicate holds) {
  while (low < high) {
    const std::int64_t middle = std::midpoint(low, high);
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

/// A client as one request sees it. It borrows the counts from the client's profile.
struct Holder {
  ClientId client = 0;
  std::span<const std::int64_t> samples;  ///< By category.
  std::int64_t total = 0;
  Seconds per_sample = 0;
  Seconds transfer = 0;

  /// Deadlines are compared with this exactly, so its rounding must not be left to the compiler.
  Seconds time_for(std::int64_t count) const {
    return count == 0 ? 0 : std::fma(static_cast<double>(count), per_sample, transfer);
  }

  /// How many of its samples it can get through by the deadline.
  std::int64_t quota_by(Seconds deadline) const {
    const auto late = [&](std::int64_t count) { return time_for(count) > deadline; };
    if (!late(total)) return total;
    if (late(1)) return 0;
    const auto guess = static_cast<std::int64_t>((deadline - transfer) / per_sample);
    if (!late(guess) && late(guess + 1)) return guess;
    return first_where(1, total, late) - 1;  // The division rounded across a whole number.
  }
};

}  // namespace drover
