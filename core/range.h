#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "drover/core/arithmetic.h"

namespace drover {

/// The indices [begin, end).
struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t size() const { return end - begin; }

  /// What lies in both; if nothing does, it is empty and lies within this one.
  Range overlap(Range other) const {
    return {std::clamp(other.begin, begin, end), std::clamp(other.end, begin, end)};
  }

  template <class Span>
  Span of(Span whole) const {
    return whole.subspan(begin, size());
  }
};

/// Part `index` of [0, count) cut at multiples of `unit` into `parts` that are as equal as can be.
inline Range even_part(std::size_t count, std::size_t parts, std::size_t index,
                       std::size_t unit = 1) {
  const std::size_t units = ceil_div(count, unit);
  const auto start = [&](std::size_t part) {
    return std::min(count, (units / parts * part + std::min(part, units % parts)) * unit);
  };
  return {start(index), start(index + 1)};
}

}  // namespace drover
