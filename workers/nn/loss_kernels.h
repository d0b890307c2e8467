#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "drover/core/portable.h"

namespace drover {

/// One row's loss, and the share of its classes that were predicted.
struct RowScore {
  float loss;
  float correct;
};

/// The loss of one output y, and its derivative.
struct LossTerm {
  float loss;
  float slope;
};

/// Half the square.
struct SquaredError {
  DROVER_HOST_DEVICE static LossTerm at(float y, float target) {
    return {(y - target) * (y - target) / 2, y - target};
  }
};

struct AbsoluteError {
  DROVER_HOST_DEVICE static LossTerm at(float y, float target) {
    return {std::fabs(y - target), y > target ? 1.0F : y < target ? -1.0F : 0.0F};
  }
};

/// Half the square up to an error of 1, and a straight line beyond.
struct Huber {
  DROVER_HOST_DEVICE static LossTerm at(float y, float target) {
    const float error = y - target;
    const float slope = error > 1 ? 1 : error < -1 ? -1 : error;
    return {slope * (error - slope / 2), slope};
  }
};

/// Half the deviance of a count, where y is the logarithm of its rate.
struct Poisson {
  DROVER_HOST_DEVICE static LossTerm at(float y, float target) {
    const float excess = std::exp(y) - target;
    return {excess + (target > 0 ? target * (std::log(target) - y) : 0), excess};
  }
};

/// y is a logit, and the target is 0 or 1.
struct BinaryCrossEntropy {
  DROVER_HOST_DEVICE static LossTerm at(float y, float target) {
    const float tail = std::exp(-std::fabs(y));  // Cannot overflow.
    return {(y > 0 ? y : 0) - y * target + std::log1p(tail),
            (y > 0 ? 1 : tail) / (1 + tail) - target};
  }
};

// Each of these two takes a row's outputs y[width] and its target, and writes scale * dloss/dy to
// dy. Its lanes are as in core/lanes.h.

/// Over the outputs, each of which has a target.
template <class Term>
struct MeanOf {
  DROVER_HOST_DEVICE static std::size_t target_width(std::size_t width) { return width; }

  DROVER_HOST_DEVICE static RowScore score(const float* y, const float* target, std::size_t width,
                                           float scale, float* dy, auto lanes) {
    const float share = 1 / static_cast<float>(width);
    const float loss = lanes.sum(width, [&](std::size_t j) {
      const LossTerm term = Term::at(y[j], target[j]);
      dy[j] = scale * share * term.slope;
      return term.loss;
    });
    if (!std::is_same_v<Term, BinaryCrossEntropy>) return {share * loss, 0};
    const float correct = lanes.sum(
        width, [&](std::size_t j) { return (y[j] > 0) == (target[j] > 0) ? 1.0F : 0.0F; });
    return {share * loss, share * correct};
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
    return {std::log(sum) + (most - y[label]), y[label] == most && rivals == 0 ? 1.0F : 0.0F};
  }
};

/// Running sums for one place in the batch, so that no two rows write to the same memory.
struct Tally {
  double loss;
  double correct;
  double squared_loss;
  double weight;
};

template <class Function>
struct LossKernel {
  const float* outputs;
  const float* targets;       // Of the whole data set, with their weights,
  const std::uint32_t* rows;  // and which of them the batch holds.
  float* output_grad;
  Tally* tallies;
  std::size_t width;
  float scale;

  DROVER_HOST_DEVICE void run(std::size_t i, auto lanes) const {
    const std::size_t count = Function::target_width(width);
    const float* target = targets + rows[i] * (count + 1);
    const float weight = target[count];
    const RowScore row = Function::score(outputs + i * width, target, width, scale * weight,
                                         output_grad + i * width, lanes);
    if (!lanes.leads()) return;
    const double loss = static_cast<double>(weight) * row.loss;
    tallies[i].loss += loss;
    tallies[i].squared_loss += loss * loss;
    tallies[i].correct += weight * row.correct;
    tallies[i].weight += weight;
  }
};

}  // namespace drover
