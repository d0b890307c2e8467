// The arithmetic of k-means. The model holds the centres as [feature, centre].
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"

namespace drover::kmeans {

/// origin[j] = the median of feature j over a few of the centres, which no outlier can drag away.
struct OriginKernel {
  const float* centres;
  float* origin;
  std::size_t clusters;

  DROVER_HOST_DEVICE void operator()(std::size_t j) const {
    constexpr std::size_t kMostSampled = 7;
    const std::size_t count = clusters < kMostSampled ? clusters : kMostSampled;
    const auto sample = [&](std::size_t i) {  // A 0 makes an even count odd.
      return i < count ? centres[j * clusters + i * (clusters / count)] : 0.0F;
    };
    for (std::size_t i = 0; i < (count | 1U); ++i) {
      std::size_t below = 0, above = 0;
      for (std::size_t other = 0; other < (count | 1U); ++other) {
        below += sample(other) < sample(i) ? 1 : 0;
        above += sample(other) > sample(i) ? 1 : 0;
      }
      if (below <= count / 2 && above <= count / 2) origin[j] = sample(i);
    }
  }
};

/// With c = centre k - origin:  norms[k] = |c|^2,  bias[k] = -|c|^2 / 2,  and unless it is null,
/// by_centre[k, :] = c.
struct PrepareKernel {
  const float* centres;
  const float* origin;
  float* by_centre;
  double* norms;
  float* bias;
  std::size_t clusters, features;

  DROVER_HOST_DEVICE void run(std::size_t k, auto lanes) const {
    const double squares = lanes.sum(features, [&](std::size_t j) {
      const float c = centres[j * clusters + k] - origin[j];
      if (by_centre != nullptr) by_centre[k * features + j] = c;
      return static_cast<double>(c) * c;
    });
    if (lanes.leads()) norms[k] = squares, bias[k] = static_cast<float>(-squares / 2);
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

/// The nearest centre has the greatest score, x . c - |c|^2 / 2. Rounding may hide which that is,
/// so those that come close are measured directly. Of equals, it is the first.
struct NearestKernel {
  const float* scores;
  std::size_t clusters, features;
  const float* dense;  // These two are for dense rows,
  const float* by_centre;
  const std::uint64_t* starts;  // and these six for sparse ones.
  const std::uint32_t* columns;
  const float* values;
  const std::uint32_t* rows;
  const float* centres;
  const double* norms;
  std::uint32_t* nearest;
  float* distances;  // Squared.
  double* inertia;   // Running sums, by place in the batch.

  DROVER_HOST_DEVICE float distance(std::size_t i, std::size_t k, auto lanes) const {
    if (dense != nullptr) {
      const float* x = dense + i * features;
      const float* c = by_centre + k * features;
      return lanes.sum(features, [&](std::size_t j) { return (x[j] - c[j]) * (x[j] - c[j]); });
    }
    const std::uint64_t first = starts[rows[i]];
    const double sum = norms[k] + lanes.sum(starts[rows[i] + 1] - first, [&](std::size_t j) {
      const double x = values[first + j];
      return x * (x - 2.0 * centres[columns[first + j] * clusters + k]);
    });
    return sum < 0 ? 0 : static_cast<float>(sum);
  }

  DROVER_HOST_DEVICE void run(std::size_t i, auto lanes) const {
    constexpr float kRounding = 4e-6F;
    const float* score = scores + i * clusters;
    const float best = lanes.max(clusters, [&](std::size_t k) { return score[k]; });
    const float close = best - kRounding * std::fabs(best);
    const int rivals =
        lanes.sum(clusters, [&](std::size_t k) { return score[k] >= close ? 1 : 0; });
    std::size_t winner = 0;
    if (rivals == 1) {
      winner = lanes.sum(clusters, [&](std::size_t k) {
        return score[k] >= close ? static_cast<std::uint32_t>(k) : 0U;
      });
    }
    float least = distance(i, winner, lanes);
    for (std::size_t k = 1; rivals != 1 && k < clusters; ++k) {
      if (score[k] < close) continue;
      if (const float each = distance(i, k, lanes); each < least) least = each, winner = k;
    }
    if (!lanes.leads()) return;
    nearest[i] = static_cast<std::uint32_t>(winner);
    distances[i] = least;
    inertia[i] += least;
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
