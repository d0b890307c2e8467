#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"

namespace drover {

/// One row's loss, and whether its class was predicted.
struct RowScore {
  float loss;
  bool correct;
};

// Each takes a row's outputs y[width] and its target, and writes scale * dloss/dy to dy. Its
// lanes are as in core/lanes.h.

/// Half the squared error, summed over the outputs. The target is `width` numbers.
struct SquaredError {
  DROVER_HOST_DEVICE static std::size_t target_width(std::size_t width) { return width; }

  DROVER_HOST_DEVICE static RowScore score(const float* y, const float* target, std::size_t width,
                                           float scale, float* dy, auto lanes) {
    const float sum = lanes.sum(width, [&](std::size_t j) {
      const float error = y[j] - target[j];
      dy[j] = scale * error;
      return error * error;
    });
    return {sum / 2, false};
  }
};

/// Cross-entropy on one logit. The target is 0 or 1.
struct BinaryCrossEntropy {
  DROVER_HOST_DEVICE static std::size_t target_width(std::size_t) { return 1; }

  DROVER_HOST_DEVICE static RowScore score(const float* y, const float* target, std::size_t,
                                           float scale, float* dy, auto lanes) {
    const float tail = std::exp(-std::fabs(*y));  // Cannot overflow.
    if (lanes.leads()) *dy = scale * ((*y > 0 ? 1 : tail) / (1 + tail) - *target);
    return {(*y > 0 ? *y : 0) - *y * *target + std::log1p(tail), (*y > 0) == (*target > 0)};
  }
};

/// Cross-entropy on a logit for each class. The target is a class number.
struct SoftmaxCrossEntropy {
  DROVER_HOST_DEVICE static std::size_t target_width(std::size_t) { return 1; }

  DROVER_HOST_DEVICE static RowScore score(const float* y, const float* target, std::size_t width,
                                           float scale, float* dy, auto lanes) {
    const auto label = static_cast<std::size_t>(*target);
    const float most = lanes.max(width, [&](std::size_t j) { return y[j]; });
    const float sum =
        lanes.sum(width, [&](std::size_t j) { return dy[j] = std::exp(y[j] - most); });
    lanes.for_each(
        width, [&](std::size_t j) { dy[j] = dy[j] * (scale / sum) - (j == label ? scale : 0); });
    // The first of the largest is the one predicted.
    const float rivals =
        lanes.sum(label, [&](std::size_t j) { return y[j] == most ? 1.0F : 0.0F; });
    return {std::log(sum) + (most - y[label]), y[label] == most && rivals == 0};
  }
};

/// Running sums for one place in the batch, so that no two rows write to the same memory.
struct Tally {
  double loss;
  double correct;
  double squared_loss;
};

template <class Function>
struct LossKernel {
  const float* outputs;
  const float* targets;       // Of the whole data set,
  const std::uint32_t* rows;  // and which of them the batch holds.
  float* output_grad;
  Tally* tallies;
  std::size_t width;
  float scale;

  DROVER_HOST_DEVICE void run(std::size_t i, auto lanes) const {
    const RowScore row =
        Function::score(outputs + i * width, targets + rows[i] * Function::target_width(width),
                        width, scale, output_grad + i * width, lanes);
    if (!lanes.leads()) return;
    tallies[i].loss += row.loss;
    tallies[i].squared_loss += static_cast<double>(row.loss) * row.loss;
    tallies[i].correct += row.correct ? 1 : 0;
  }
};

}  // namespace drover
