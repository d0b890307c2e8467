#pragma once

#include <cmath>
#include <concepts>
#include <span>
#include <type_traits>

namespace drover {

template <std::integral T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return value / divisor + (value % divisor == 0 ? 0 : 1);
}

template <std::integral T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

inline bool all_finite(std::span<const float> values) {
  int bad = 0;  // Counting, unlike a search, vectorises.
  for (const float x : values) bad |= std::isfinite(x) ? 0 : 1;
  return bad == 0;
}

}  // namespace drover
