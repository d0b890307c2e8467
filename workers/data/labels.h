#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

namespace drover {

enum class LossKind : std::uint8_t {
  squared_error,
  binary_cross_entropy,
  cross_entropy,
  absolute_error,
  huber,
  poisson,
  squared_distance,  ///< To the nearest centre. Its rows need no labels.
};

/// What one row has of labels: one, a list of them, or a field.
struct LabelShape {
  std::vector<std::size_t> extents;  ///< Empty for one label.

  bool operator==(const LabelShape&) const = default;
  static LabelShape list(std::size_t count) {
    return count > 1 ? LabelShape{{count}} : LabelShape();
  }

  bool several() const { return !extents.empty(); }
  std::size_t size() const {
    std::size_t count = 1;
    for (const std::size_t extent : extents) count *= extent;
    return count;
  }

  /// Labels of one quantity share a unit. A list has a quantity for each label, and a field one for
  /// each channel, which is a short first or last axis.
  std::size_t quantities() const;
  std::size_t quantity_of(std::size_t label) const;

  /// "one label", "3 labels" or "16x16 labels"
  std::string text() const;
};

/// A row's label; or of several, the place of the greatest, which is the class if they are one-hot.
inline double main_label(std::span<const double> labels) {
  if (labels.size() == 1) return labels[0];
  return static_cast<double>(std::ranges::max_element(labels) - labels.begin());
}

inline bool is_weight(double x) {
  return x >= 0 && x <= std::numeric_limits<float>::max();
}
inline constexpr const char* kIsNoWeight = "is no weight; write a finite number that is 0 or more";

}  // namespace drover
