#pragma once

#include <algorithm>
#include <cmath>

namespace drover {

/// A value enters a model as (x - mean) / scale.
struct Scaling {
  double mean = 0;
  double scale = 1;

  bool operator==(const Scaling&) const = default;
  double standardised(double x) const { return (x - mean) / scale; }
  double restored(double z) const { return mean + scale * z; }
};

/// The mean and the variance of some values. Those of several parts add up to those of the whole.
struct Moments {
  double count = 0;
  double origin = 0;  ///< The first value. The sums are of differences from it, to keep digits.
  double sum = 0;
  double squares = 0;

  void add(double x) {
    if (count++ == 0) origin = x;
    sum += x - origin;
    squares += (x - origin) * (x - origin);
  }

  Moments& operator+=(const Moments& other) {
    if (count == 0) return *this = other;
    const double shift = other.origin - origin;
    squares += other.squares + shift * (2 * other.sum + other.count * shift);
    sum += other.sum + other.count * shift;
    count += other.count;
    return *this;
  }

  double mean() const { return count > 0 ? origin + sum / count : 0; }
  double variance() const {
    return count > 0 ? std::max(0.0, squares / count - sum * sum / (count * count)) : 0;
  }
  /// The mean squared error of always predicting `value`.
  double mean_square_about(double value) const {
    return variance() + (mean() - value) * (mean() - value);
  }

  /// To a variance of 1 about the mean or, unless `centred`, about 0. It is rounded, so that the
  /// order of the values seldom shows in it.
  Scaling scaling(bool centred = true) const {
    const double centre = centred ? mean() : 0;
    const double deviation = std::sqrt(mean_square_about(centre));
    if (deviation == 0) return {centre, 1};
    const int exponent = std::ilogb(deviation) - 20;
    const auto rounded = [&](double x) {
      return std::ldexp(std::round(std::ldexp(x, -exponent)), exponent);
    };
    return {rounded(centre), rounded(deviation)};
  }
};

}  // namespace drover
