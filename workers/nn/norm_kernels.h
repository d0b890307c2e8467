#pragma once

#include <cmath>
#include <cstddef>

#include "drover/core/portable.h"

// Batch and layer normalisation. With z = (x - mean) / deviation and y = weight z + bias, and with
// g the gradient of z, that of x is  (g - mean(g) - z mean(g z)) / deviation.
namespace drover::layers {

inline constexpr float kNormEpsilon = 1e-5F;

/// Where a sum is split among threads, each adds up this many terms.
inline constexpr std::size_t kTermsInPart = 64;

/// Sums of x - origin and of its square. An origin among the values keeps the variance's digits.
struct Spread {
  float origin, sum, squares, count;

  DROVER_HOST_DEVICE float mean() const { return origin + sum / count; }
  DROVER_HOST_DEVICE float variance() const {
    const float variance = (squares - sum * (sum / count)) / count;
    return variance < 0 ? 0 : variance;
  }
};

/// sums[part, 0 and 1, column] = the sums of terms(row, column) over that part of the rows.
template <class Terms>
struct ColumnSumsKernel {
  Terms terms;
  float* sums;
  std::size_t rows, columns;

  DROVER_HOST_DEVICE void operator()(std::size_t part, std::size_t column) const {
    std::size_t row = part * kTermsInPart;
    const std::size_t end = row + kTermsInPart < rows ? row + kTermsInPart : rows;
    float first = 0;
    float second = 0;
    do {  // A loop that might not run would keep the columns from vectorising.
      terms.add(row, column, row * columns + column, first, second);
    } while (++row < end);
    sums[2 * part * columns + column] = first;
    sums[(2 * part + 1) * columns + column] = second;
  }
};

/// Batch normalisation, of a matrix with a column for each channel.
namespace batch_norm {

struct SpreadTerms {
  const float* x;

  DROVER_HOST_DEVICE void add(std::size_t, std::size_t c, std::size_t i, float& sum,
                              float& squares) const {
    const float difference = x[i] - x[c];
    sum += difference;
    squares += difference * difference;
  }
};

/// For each channel, of the last batch.
struct Statistics {
  float* mean;
  float* inverse_deviation;
};

/// From the sums of SpreadTerms. Unless they are null, it also writes the buffers.
struct MeasureKernel {
  const float* x;
  const float* sums;
  Statistics statistics;
  float* running_mean;
  float* running_variance;
  std::size_t channels;
  float rows;

  DROVER_HOST_DEVICE void operator()(std::size_t c) const {
    const Spread spread{x[c], sums[c], sums[channels + c], rows};
    statistics.mean[c] = spread.mean();
    statistics.inverse_deviation[c] = 1 / std::sqrt(spread.variance() + kNormEpsilon);
    if (running_mean == nullptr) return;
    running_mean[c] = spread.mean();
    running_variance[c] = spread.variance() * (rows > 1 ? rows / (rows - 1) : 1);
  }
};

struct RecallKernel {
  const float* running_mean;
  const float* running_variance;
  Statistics statistics;

  DROVER_HOST_DEVICE void operator()(std::size_t c) const {
    statistics.mean[c] = running_mean[c];
    statistics.inverse_deviation[c] = 1 / std::sqrt(running_variance[c] + kNormEpsilon);
  }
};

/// y = max(floor, weight z + bias + shortcut), where the shortcut may be null.
struct ForwardKernel {
  const float* x;
  Statistics statistics;
  const float* weight;
  const float* bias;
  const float* shortcut;
  float floor;
  float* y;
  std::size_t channels;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t c) const {
    const std::size_t i = row * channels + c;
    const float z = (x[i] - statistics.mean[c]) * statistics.inverse_deviation[c];
    const float sum = weight[c] * z + bias[c] + (shortcut == nullptr ? 0 : shortcut[i]);
    y[i] = sum < floor ? floor : sum;
  }
  DROVER_HOST_DEVICE void arrays(auto visit) {
    shortcut == nullptr ? visit(x, y) : visit(x, shortcut, y);
  }
  DROVER_HOST_DEVICE void column_arrays(auto visit) {
    visit(statistics.mean, statistics.inverse_deviation, weight, bias);
  }
};

/// They add up to the gradients of the bias and of the weight.
struct GradientTerms {
  const float* x;
  Statistics statistics;
  const float* y;
  const float* dy;
  float floor;

  DROVER_HOST_DEVICE float z(std::size_t c, std::size_t i) const {
    return (x[i] - statistics.mean[c]) * statistics.inverse_deviation[c];
  }
  DROVER_HOST_DEVICE float passed(std::size_t i) const {
    const float all = dy[i];
    return y[i] <= floor ? 0 : all;
  }
  DROVER_HOST_DEVICE void add(std::size_t, std::size_t c, std::size_t i, float& bias,
                              float& weight) const {
    bias += passed(i);
    weight += passed(i) * z(c, i);
  }
};

struct BackwardKernel {
  GradientTerms terms;
  const float* sums;
  const float* weight;
  float share;  ///< Of each row in the statistics: 0 if they were recalled.
  float* dx;
  std::size_t channels;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t c) const {
    const std::size_t i = row * channels + c;
    const float through_statistics = share * (sums[c] + terms.z(c, i) * sums[channels + c]);
    dx[i] =
        weight[c] * terms.statistics.inverse_deviation[c] * (terms.passed(i) - through_statistics);
  }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(terms.x, terms.y, terms.dy, dx); }
  DROVER_HOST_DEVICE void column_arrays(auto visit) {
    visit(terms.statistics.mean, terms.statistics.inverse_deviation, sums, weight);
  }
};

}  // namespace batch_norm

/// Both norms find their two parameters' gradients as one pair of column sums.
struct SplitSumsKernel {
  const float* sums;
  float* bias_grad;
  float* weight_grad;
  std::size_t columns;

  DROVER_HOST_DEVICE void operator()(std::size_t j) const {
    bias_grad[j] = sums[j];
    weight_grad[j] = sums[columns + j];
  }
};

/// Layer normalisation, of each row by itself.
namespace layer_norm {

struct RowStatistics {
  float mean, inverse_deviation;
};

struct Rows {
  const float* x;
  RowStatistics* statistics;
  std::size_t width;

  DROVER_HOST_DEVICE float z(std::size_t row, std::size_t i) const {
    return (x[i] - statistics[row].mean) * statistics[row].inverse_deviation;
  }
};

/// Down the columns, they add up to the gradients of the bias and of the weight.
struct GradientTerms {
  Rows rows;
  const float* dy;

  DROVER_HOST_DEVICE void add(std::size_t row, std::size_t, std::size_t i, float& bias,
                              float& weight) const {
    bias += dy[i];
    weight += dy[i] * rows.z(row, i);
  }
};

struct ForwardKernel {
  Rows rows;
  const float* weight;
  const float* bias;
  float* y;

  DROVER_HOST_DEVICE void run(std::size_t row, auto lanes) const {
    const std::size_t width = rows.width;
    const float* x = rows.x + row * width;
    const Spread spread{
        x[0], lanes.sum(width, [&](std::size_t j) { return x[j] - x[0]; }),
        lanes.sum(width, [&](std::size_t j) { return (x[j] - x[0]) * (x[j] - x[0]); }),
        static_cast<float>(width)};
    const RowStatistics found{spread.mean(), 1 / std::sqrt(spread.variance() + kNormEpsilon)};
    if (lanes.leads()) rows.statistics[row] = found;
    lanes.for_each(width, [&](std::size_t j) {
      y[row * width + j] = weight[j] * ((x[j] - found.mean) * found.inverse_deviation) + bias[j];
    });
  }
};

struct BackwardKernel {
  Rows rows;
  const float* weight;
  const float* dy;
  float* dx;

  DROVER_HOST_DEVICE void run(std::size_t row, auto lanes) const {
    const std::size_t width = rows.width;
    const auto g = [&](std::size_t j) { return dy[row * width + j] * weight[j]; };
    const auto z = [&](std::size_t j) { return rows.z(row, row * width + j); };
    const float mean_g = lanes.sum(width, g) / static_cast<float>(width);
    const float mean_gz =
        lanes.sum(width, [&](std::size_t j) { return g(j) * z(j); }) / static_cast<float>(width);
    lanes.for_each(width, [&](std::size_t j) {
      dx[row * width + j] =
          rows.statistics[row].inverse_deviation * (g(j) - mean_g - z(j) * mean_gz);
    });
  }
};

}  // namespace layer_norm
}  // namespace drover::layers
