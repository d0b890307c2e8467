#include "drover/workers/data/holdout.h"

#include <algorithm>

#include "drover/core/random.h"

namespace drover {

Holdout Holdout::in_file(std::string_view path) const {
  if (glob.empty()) return *this;
  const std::string fixed = glob.substr(0, glob.find_first_of("*?["));
  for (auto folders = std::ranges::count(fixed, '/'); folders > 0; --folders)
    path.remove_prefix(path.find('/') + 1);
  if (path.ends_with(".gz")) path.remove_suffix(3);
  Holdout own = *this;
  for (const unsigned char c : path) own.file = random_bits(own.file, c);
  return own;
}

// Stratified sampling: a stratum's rows are put in a random order, and spread evenly over [0, 1).
Side Holdout::side_of(std::uint64_t row) const {
  constexpr std::uint64_t kStratum = 20;
  if (!by_place()) return Side::train;
  const std::uint64_t key = random_bits(mix_bits(file), row / kStratum);
  const std::uint64_t own = random_bits(key, row % kStratum);
  int rank = 0;
  for (std::uint64_t other = 0; other < kStratum; ++other)
    rank += random_bits(key, other) < own ? 1 : 0;
  return side_at((rank + double{unit_float(random_bits(key, kStratum))}) / kStratum);
}

}  // namespace drover
