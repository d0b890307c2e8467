// The arithmetic of k-means. The model holds the centres as [feature, centre].
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"

namespace drover::kmeans {

/// origin[j] = the mean over the centres of feature j.
struct MeanKernel {
  const float* centres;
  float* origin;
  std::size_t clusters;

  DROVER_HOST_DEVICE void run(std::size_t j, auto lanes) const {
    const float sum = lanes.sum(clusters, [&](std::size_t k) { return centres[j * clusters + k]; });
    if (lanes.leads()) origin[j] = sum / static_cast<float>(clusters);
  }
};

/// With c = centre k - origin:  bias[k] = -|c|^2 / 2,  and unless it is null, by_centre[k, :] = c.
struct PrepareKernel {
  const float* centres;
  const float* origin;
  float* by_centre;
  float* bias;
  std::size_t clusters, features;

  DROVER_HOST_DEVICE void run(std::size_t k, auto lanes) const {
    const float squares = lanes.sum(features, [&](std::size_t j) {
      const float c = centres[j * clusters + k] - origin[j];
      if (by_centre != nullptr) by_centre[k * features + j] = c;
      return c * c;
    });
    if (lanes.leads()) bias[k] = -squares / 2;
  }
};

/// to[i, :] = from[i, :] - origin
struct ShiftKernel {
  const float* from;
  const float* origin;
  float* to;
  std::size_t features;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t j) const {
    to[i * features + j] = from[i * features + j] - origin[j];
  }
};

/// The nearest centre has the greatest score, x . c - |c|^2 / 2. Of equals, it is the first.
struct NearestKernel {
  const float* scores;
  std::size_t clusters, features;
  const float* dense;  // These two are for dense rows,
  const float* by_centre;
  const std::uint64_t* starts;  // and these three for sparse ones.
  const float* values;
  const std::uint32_t* rows;
  std::uint32_t* nearest;
  float* distances;  // Squared.
  double* inertia;   // Running sums, by place in the batch.

  DROVER_HOST_DEVICE void run(std::size_t i, auto lanes) const {
    const float* score = scores + i * clusters;
    const float best = lanes.max(clusters, [&](std::size_t k) { return score[k]; });
    const int ties = lanes.sum(clusters, [&](std::size_t k) { return score[k] == best ? 1 : 0; });
    std::size_t k = lanes.sum(clusters, [&](std::size_t c) {
      return score[c] == best ? static_cast<std::uint32_t>(c) : 0U;
    });
    if (ties > 1) {
      for (k = 0; score[k] != best;) ++k;
    }
    float distance = 0;
    if (dense != nullptr) {  // Exactly, for the score loses a small one to rounding.
      const float* x = dense + i * features;
      const float* c = by_centre + k * features;
      distance = lanes.sum(features, [&](std::size_t j) { return (x[j] - c[j]) * (x[j] - c[j]); });
    } else {
      const float* x = values + starts[rows[i]];
      distance = lanes.sum(starts[rows[i] + 1] - starts[rows[i]], [&](std::size_t j) {
        return x[j] * x[j];
      }) - 2 * best;
      distance = distance < 0 ? 0 : distance;
    }
    if (!lanes.leads()) return;
    nearest[i] = static_cast<std::uint32_t>(k);
    distances[i] = distance;
    inertia[i] += distance;
  }
};

/// members[i, k] = 1 if row i is nearest to centre k, and otherwise 0.
struct MembersKernel {
  const std::uint32_t* nearest;
  float* members;
  std::size_t clusters;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t k) const {
    members[i * clusters + k] = nearest[i] == k ? 1.0F : 0.0F;
  }
};

/// counts[k] += the rows that are nearest to centre k.
struct CountKernel {
  const std::uint32_t* nearest;
  double* counts;
  std::size_t rows;

  DROVER_HOST_DEVICE void run(std::size_t k, auto lanes) const {
    const auto centre = static_cast<std::uint32_t>(k);
    const int count = lanes.sum(rows, [&](std::size_t i) { return nearest[i] == centre ? 1 : 0; });
    if (lanes.leads()) counts[k] += count;
  }
};

struct AccumulateKernel {
  const float* part;
  double* total;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const { total[i] += part[i]; }
};

/// offsets[j, k] = scale * the sum over centre k's rows of (centre - row)[j].
struct OffsetKernel {
  const float* centres;
  const float* origin;
  const double* sums;  // Of rows less the origin, with these strides.
  std::size_t feature_stride, centre_stride;
  const double* counts;
  float* offsets;
  std::size_t clusters;
  double scale;

  DROVER_HOST_DEVICE void operator()(std::size_t j, std::size_t k) const {
    const double centre = static_cast<double>(centres[j * clusters + k]) - origin[j];
    offsets[j * clusters + k] = static_cast<float>(
        scale * (counts[k] * centre - sums[j * feature_stride + k * centre_stride]));
  }
};

}  // namespace drover::kmeans
