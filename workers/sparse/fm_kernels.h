#pragma once

#include <cstddef>

#include "drover/core/portable.h"

/// What a factorization machine needs beside sparse products. With S = X R for the rows R = [w v],
///   y = S_0 + (sum over k of S_k^2 - (X^2) |v|^2) / 2.
namespace drover::fm {

struct SquareFactors {
  const float* rows;
  float* squares;
  std::size_t width;

  DROVER_HOST_DEVICE void operator()(std::size_t key) const {
    float sum = 0;
    for (std::size_t k = 1; k < width; ++k) sum += rows[key * width + k] * rows[key * width + k];
    squares[key] = sum;
  }
};

struct Predict {
  const float* sums;
  float* y;  // On entry, (X^2) |v|^2.
  std::size_t width;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    float pairs = -y[i];
    for (std::size_t k = 1; k < width; ++k) pairs += sums[i * width + k] * sums[i * width + k];
    y[i] = sums[i * width] + pairs / 2;
  }
};

/// Replaces S by the loss's gradient with respect to it.
struct SpreadGradient {
  const float* dy;
  float* sums;
  std::size_t width;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t k) const {
    sums[i * width + k] = dy[i] * (k == 0 ? 1 : sums[i * width + k]);
  }
};

/// Takes from the gradient the part in which a feature is paired with itself.
struct DropSelfTerms {
  const float* rows;
  const float* weighed;  // transpose(X^2) dy
  float* gradient;
  std::size_t width;
  bool first_is_bias;  // It is paired with nothing.

  DROVER_HOST_DEVICE void operator()(std::size_t key, std::size_t k) const {
    if (k == 0) return;
    const std::size_t i = key * width + k;
    gradient[i] = first_is_bias && key == 0 ? 0 : gradient[i] - weighed[key] * rows[i];
  }
};

}  // namespace drover::fm
