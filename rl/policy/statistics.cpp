#include "drover/rl/policy/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace drover::rl {

Statistics::Statistics(const Spaces& spaces)
    : spaces_(spaces), size_(spaces.frame.size() + spaces.extra + 1), sums_(1 + 2 * size_) {}

void Statistics::clear() {
  std::ranges::fill(sums_, 0);
}

void Statistics::add(std::span<const std::byte> frame, double discounted_return) {
  double* sum = &sums_[1];
  const auto take = [&](const auto* values, std::size_t count, double unit) {
    double* squares = sum + size_;
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) {
      const double x = unit * values[i];
      sum[i] += x;
      squares[i] += x * x;
    }
    sum += count;
  };
  ++sums_.front();
  if (spaces_.bytes) {
    take(reinterpret_cast<const std::uint8_t*>(frame.data()), spaces_.frame.size(), 1.0 / 255);
  } else {
    take(reinterpret_cast<const float*>(frame.data()), spaces_.frame.size(), 1);
  }
  if (spaces_.extra > 0)
    take(reinterpret_cast<const float*>(&frame[spaces_.extra_offset()]), spaces_.extra, 1);
  take(&discounted_return, 1, 1);
}

void Statistics::add(std::span<const double> sums) {
  std::ranges::transform(sums_, sums, sums_.begin(), std::plus());
}

bool Statistics::outgrown(double known_steps, double new_steps) const {
  return new_steps > known_steps * (spaces_.has_pixels() ? 0.1 : 0.02);
}

double Statistics::variance(std::size_t index) const {
  return std::max(0.0, sums_[1 + size_ + index] / steps() - mean(index) * mean(index));
}

std::vector<float> Statistics::buffers(const Model& model) const {
  std::vector<float> flat = model.initial_buffers();
  if (flat.empty() || steps() == 0) return flat;

  // Each pixel loses its own mean, which takes the background away. But a channel has one
  // deviation, so that a convolution sees the same thing alike everywhere.
  const std::size_t frame = spaces_.frame.size();
  const bool pooled = spaces_.has_pixels() || model.convolves();
  const std::size_t groups = pooled ? spaces_.frame.channels : frame;
  std::vector<double> variances(groups);
  for (std::size_t i = 0; i < frame; ++i)
    variances[i % groups] += variance(i) * static_cast<double>(groups) / static_cast<double>(frame);

  const std::size_t stacked = frame * spaces_.stack;
  for (std::size_t input = 0; input < stacked + spaces_.extra; ++input) {
    const std::size_t i = input < stacked ? input / spaces_.stack : frame + input - stacked;
    flat[input] = static_cast<float>(mean(i));
    // What has never varied, beyond rounding, will stand out when it does.
    const double spread = i < frame ? variances[i % groups] : variance(i);
    const bool varies = spread > 1e-24 + 1e-14 * mean(i) * mean(i);
    flat[model.buffers().back().offset + input] =
        varies ? static_cast<float>(1 / std::sqrt(spread)) : 1e4F;
  }
  return flat;
}

float Statistics::reward_factor() const {
  const std::size_t last = size_ - 1;
  // A variance that is only rounding says nothing of the scale.
  const bool varies = steps() > 0 && variance(last) > 1e-12 * mean(last) * mean(last);
  return varies ? static_cast<float>(1 / std::sqrt(variance(last))) : 1;
}

}  // namespace drover::rl
