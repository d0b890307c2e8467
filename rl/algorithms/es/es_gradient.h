#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "drover/core/random.h"

namespace drover::rl {

DROVER_HOST_DEVICE inline float cos_of_turns(float turns) {
#ifdef __CUDA_ARCH__
  return cospif(2 * turns);  // CUDA's cos keeps a table on the stack, in case the angle is huge.
#else
  return std::cos(6.2831853F * turns);
#endif
}

/// Element i of the standard normal vector that a key stands for. Any rank can make it.
DROVER_HOST_DEVICE inline float noise_at(std::uint64_t key, std::size_t i) {
  const std::uint64_t bits = random_bits(key, i);
  return std::sqrt(-2 * std::log(1 - unit_float(bits))) * cos_of_turns(unit_float(bits << 24U));
}

/// From -0.5 for the lowest to 0.5 for the highest. Equal returns share the mean of their ranks.
inline std::vector<float> centred_ranks(std::span<const double> returns) {
  std::vector<double> sorted(returns.begin(), returns.end());
  std::ranges::sort(sorted);
  std::vector<float> ranks;
  for (const double total : returns) {
    const auto [first, end] = std::equal_range(sorted.begin(), sorted.end(), total);
    const auto twice = (first - sorted.begin()) + (end - sorted.begin()) - 1;
    ranks.push_back(static_cast<float>(twice) / static_cast<float>(2 * (sorted.size() - 1)) - 0.5F);
  }
  return ranks;
}

struct PerturbKernel {
  const float* weights;
  float* perturbed;
  std::uint64_t key;
  float deviation;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    perturbed[i] = weights[i] + deviation * noise_at(key, i);
  }
};

/// A perturbation that was played both ways.
struct Direction {
  std::uint64_t key;
  float gain;  ///< The centred rank of adding it, less that of taking it away.
};

/// The gradient of minus the mean rank. As in the authors' code, it is not divided by the
/// deviation.
struct EsGradientKernel {
  const Direction* directions;
  std::size_t count;
  float* gradient;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    float sum = 0;
    for (std::size_t d = 0; d < count; ++d)
      sum += directions[d].gain * noise_at(directions[d].key, i);
    gradient[i] = -sum / static_cast<float>(2 * count);
  }
};

}  // namespace drover::rl
