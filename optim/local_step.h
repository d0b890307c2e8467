#pragma once

#include "drover/optim/rules/update.h"

namespace drover {

/// One of a worker's own SGD steps between two pushes. The distance from the origin is what is
/// summed, because subtracting the weights at the end would lose small steps to rounding.
struct LocalStepKernel {
  const float* origin;
  const float* gradient;
  float* distance;  // origin - weights
  float* weights;
  const Verdict* verdict;
  float lr;
  float l2;
  float proximal;  // FedProx's pull back towards the origin.

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    const float d = distance[i];
    const float g = verdict->gradient_scale * gradient[i] + l2 * (origin[i] - d) - proximal * d;
    weights[i] = origin[i] - (distance[i] = d + lr * g);
  }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(origin, gradient, distance, weights); }
};

struct AddKernel {
  float* sum;
  const float* values;
  float factor;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const { sum[i] += factor * values[i]; }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(sum, values); }
};

struct ScaleKernel {
  float* values;
  float factor;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const { values[i] *= factor; }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(values); }
};

}  // namespace drover
