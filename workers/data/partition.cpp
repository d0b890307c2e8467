#include "drover/workers/data/partition.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "drover/core/error.h"
#include "drover/core/random.h"

namespace drover {
namespace {

/// The logarithm of a Gamma(shape, 1) draw (Marsaglia and Tsang, 2000). A small shape gives draws
/// that would underflow as they are.
double log_gamma_draw(double shape, Random& random) {
  const double d = shape + 2.0 / 3;
  while (true) {
    const double x = random.normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(1 - random.uniform()) < x * x / 2 + d * (1 - v + std::log(v))) {
      return std::log(d * v) + std::log(1 - random.uniform()) / shape;
    }
  }
}

}  // namespace

std::uint32_t Dealer::owner_of(std::size_t row, double label) {
  if (partition_.kind == Partition::Kind::files) return file_;
  if (partition_.kind == Partition::Kind::iid) return dealt_++ % owners_;
  const std::vector<float>& shares = cumulative_shares(label);
  const float draw = unit_float(stream_key(partition_.seed, Purpose::partition, 1 + file_, row));
  return std::ranges::upper_bound(shares, draw) - shares.begin();
}

/// Each class is shared among the owners in proportions of its own, from a Dirichlet distribution.
const std::vector<float>& Dealer::cumulative_shares(double label) {
  constexpr std::size_t kMostClasses = 1000;
  std::vector<float>& shares = shares_[label];
  if (!shares.empty()) return shares;
  if (shares_.size() > kMostClasses) {
    throw InputError(fmt::format(
        "--partition dirichlet shares out classes, but the data has over {} different labels; use "
        "iid or files",
        kMostClasses));
  }

  Random random(
      stream_key(partition_.seed, Purpose::partition, 0, std::bit_cast<std::uint64_t>(label)));
  std::vector<double> draws(owners_);
  for (double& draw : draws) draw = log_gamma_draw(partition_.concentration, random);
  const double largest = std::ranges::max(draws);
  for (double& draw : draws) draw = std::exp(draw - largest);
  std::partial_sum(draws.begin(), draws.end(), draws.begin());
  for (const double sum : draws) shares.push_back(static_cast<float>(sum / draws.back()));
  return shares;
}

}  // namespace drover
