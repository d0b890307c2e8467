#pragma once

#include <cmath>
#include <span>

#include "drover/optim/rules/update.h"

namespace drover {

/// What the penalties need to know of the weights.
struct Norms {
  double absolute = 0;
  double squared = 0;
  double squared_factors = 0;  ///< The part of `squared` that is a table's factors.

  void add(std::span<const float> weights) {
    for (const double w : weights) *this += {std::abs(w), w * w};
  }
  Norms& operator+=(const Norms& other) {
    absolute += other.absolute;
    squared += other.squared;
    squared_factors += other.squared_factors;
    return *this;
  }
  double penalty(const OptimizerOptions& options) const {
    return options.l1 * absolute + options.l2 / 2 * squared +
           (options.l2_of_factors() - options.l2) / 2 * squared_factors;
  }
};

}  // namespace drover
